//! Every encoding gives back what it was given, and is as small as it should be.

use super::*;
use crate::shuffle::PageStore;
use crate::vector::{Flat, Physical, Scalar};

const ROWS: usize = 3001;

/// The bits that a row takes, once every way of reading has been checked, with and without NULLs.
fn bits_per_row(physical: Physical, mut value: impl FnMut(&mut fastrand::Rng) -> Scalar) -> usize {
    let (context, mut random) = (Context::for_test(), fastrand::Rng::with_seed(3));
    let sizes = [0, 30, 100].map(|percent_null| {
        let draw = |_| if random.u8(..100) < percent_null { Scalar::Null } else { value(&mut random) };
        let scalars: Vec<_> = (0..ROWS).map(draw).collect();
        let flats = std::iter::once(Flat::from_scalars(&scalars, physical));
        let segment = Segment::encode(flats, |_, _| (), &PageStore::new(OWNER, &context), &context).unwrap();
        let mut column = OpenColumn::new(&segment, 0, &context).unwrap();
        for (window, step) in [(0..ROWS, None), (13..14, None), (77..ROWS, Some(2)), (5..2990, Some(41))] {
            let picked: Vec<_> = (0..window.len() as u32).step_by(step.unwrap_or(1)).collect();
            let read = column.read(&Rows { window: window.clone(), picked: step.map(|_| &picked[..]) });
            let read: Vec<_> = (0..read.len()).map(|row| format!("{:?}", read.scalar(row))).collect();
            let wanted = picked.iter().map(|&row| format!("{:?}", scalars[window.start + row as usize]));
            assert_eq!(read, wanted.collect::<Vec<_>>());
        }
        segment.blocks.bytes(0..1) * 8 / ROWS
    });
    sizes[0]
}

#[test]
fn integers_take_the_bits_of_their_steps() {
    let ints = |least: i128, step: i128, steps: i128| {
        bits_per_row(Physical::Int, |random| Scalar::Int(least + step * random.i128(0..steps)))
    };
    assert_eq!(ints(-7, 1, 1), 0);
    assert_eq!(ints(-500, 100, 50), 6);
    assert_eq!(ints(i32::MIN.into(), 1, 1 << 32), 32);
    assert_eq!(ints(1_700_000_000_000_000, 1_000_000, 1 << 25), 25);
    assert_eq!(ints(i64::MIN.into(), 3 << 50, 1 << 12), 12);
    assert_eq!(ints(i64::MIN.into(), 1, 1 << 64), 64);
    assert_eq!(ints(1 << 100, 7, 1000), 10);
    assert_eq!(ints(-1 << 100, 1 << 80, 1000), 128);
    let rare_odd =
        |random: &mut fastrand::Rng| Scalar::Int(random.i128(0..100) * 10 + i128::from(random.u16(..999) == 0));
    assert_eq!(bits_per_row(Physical::Int, rare_odd), 10);
}

#[test]
fn floats_with_few_places_are_integers() {
    let cents = |random: &mut fastrand::Rng| f64::from(random.i32(-2000..2000)) / 100.0;
    assert_eq!(bits_per_row(Physical::Float, |random| Scalar::Float(cents(random))), 12);
    for odd in [-0.0, f64::NAN, f64::INFINITY, 0.1 + 0.2, 1e300, 4e9] {
        let value =
            |random: &mut fastrand::Rng| Scalar::Float(if random.u16(..500) == 0 { odd } else { cents(random) });
        assert_eq!(bits_per_row(Physical::Float, value), 64, "{odd}");
    }
}

#[test]
fn text_is_coded_compressed_or_left_alone() {
    const WORDS: [&str; 4] = ["", "sail", "a rather long word", "überall"];
    let word = |random: &mut fastrand::Rng| WORDS[random.usize(..4)];
    assert_eq!(bits_per_row(Physical::Bytes, |random| Scalar::text(word(random))), 2);
    let sentence = |random: &mut fastrand::Rng| Scalar::text(&[(); 12].map(|()| word(random)).join(" "));
    assert!(bits_per_row(Physical::Bytes, sentence) < 8 * 30);
    let noise = |random: &mut fastrand::Rng| Scalar::Bytes((0..random.usize(..40)).map(|_| random.u8(..)).collect());
    assert!((8 * 19..8 * 24).contains(&bits_per_row(Physical::Bytes, noise)));
}
