//! Spark's behaviour on worked examples, in MB of 2^20 bytes.

use super::coalesce::{pack, pack_around, target};
use super::join_choice::{BuildSize, Strategy, choose};
use super::skew::{SMALL_SLICE_FACTOR, SkewTest, slices, spark_can_split};
use crate::operator::{JoinKind, Side};
use crate::plan::JoinHint;
use crate::settings::Settings;
use crate::shuffle::as_spark_sees;

const MB: u64 = 1 << 20;

fn spark(changes: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    [("preset", "spark")].iter().chain(changes).for_each(|(name, value)| settings.set(name, value).unwrap());
    settings
}

fn bytes(megabytes: &[f64]) -> Vec<u64> {
    megabytes.iter().map(|size| (size * MB as f64) as u64).collect()
}

/// The number of blocks in each slice of partition 0, which has `hot` blocks beside 199 partitions of `other`.
fn slice_lengths(hot: &[u64], other: u64, settings: &Settings) -> Vec<usize> {
    let partitions = [vec![hot.iter().sum()], vec![other; 199]].concat();
    let test = SkewTest::new(&partitions, settings);
    assert!(test.is_skewed(partitions[0]) && !test.is_skewed(other));
    slices(hot, test.target, SMALL_SLICE_FACTOR).iter().map(|slice| slice.len()).collect()
}

#[test]
fn skewed_means_strictly_above_factor_times_median() {
    let test = SkewTest::new(&bytes(&[40., 50., 60., 70., 80., 326.]), &spark(&[]));
    assert_eq!(test, SkewTest { median: 65 * MB, limit: 325 * MB, target: 64 * MB });
    assert!(!test.is_skewed(325 * MB) && test.is_skewed(326 * MB));
}

#[test]
fn empty_partitions_count_towards_the_median() {
    let test = |low| SkewTest::new(&bytes(&[low, low, low, low, 300., 300., 300.]), &spark(&[]));
    assert_eq!((test(0.).median, test(0.).limit), (1, 256 * MB));
    assert!(test(0.).is_skewed(300 * MB) && !test(280.).is_skewed(300 * MB));
}

#[test]
fn slices_aim_at_the_greater_of_advisory_and_the_ordinary_mean() {
    let (default, large) = (spark(&[]), spark(&[("advisory_partition_size", "256MiB")]));
    assert_eq!(slice_lengths(&[10 * MB; 200], 100 * MB, &default), [10; 20]);
    assert_eq!(slice_lengths(&[10 * MB; 200], 100 * MB, &large), [25; 8]);
    let coded = as_spark_sees(&[10 * MB, MB / 2], &default);
    assert_eq!(slice_lengths(&[coded[0]; 200], coded[1] * 200, &default), [10; 20]);
    assert_eq!(slice_lengths(&[coded[0]; 200], coded[1] * 200, &large), [vec![24; 8], vec![8]].concat());
    assert_eq!(slice_lengths(&[10 * MB; 200], 20 * MB, &default), [vec![6; 33], vec![2]].concat());
    for settings in [&default, &large] {
        assert_eq!(slice_lengths(&[200 * MB; 10], 100 * MB, settings), [1; 10]);
        assert_eq!(slice_lengths(&[2000 * MB], 100 * MB, settings), [1]);
    }
}

#[test]
fn small_slices_are_fused() {
    let cut = |blocks: &[f64]| slices(&bytes(blocks), 64 * MB, SMALL_SLICE_FACTOR);
    assert_eq!(cut(&[10., 60., 40., 30., 50., 60., 8.]), [0..2, 2..4, 4..5, 5..7]);
    assert_eq!(cut(&[5., 400., 5.]).len(), 1);
}

#[test]
fn both_sides_are_split_and_the_rest_is_coalesced() {
    let settings = spark(&[("parallelism_first", "false")]);
    let (left, right) = (bytes(&[4., 6., 600., 5., 0., 9.]), bytes(&[2., 3., 320., 1., 0., 4.]));
    let count =
        |sizes, blocks: &[u64]| slices(blocks, SkewTest::new(sizes, &settings).target, SMALL_SLICE_FACTOR).len();
    assert_eq!((count(&left, &[30 * MB; 20]), count(&right, &[20 * MB; 16])), (10, 6));
    let sums: Vec<_> = left.iter().zip(&right).map(|(left, right)| left + right).collect();
    assert_eq!(pack_around(&sums, |at| at == 2, target(sums.iter().sum(), 8, &settings), MB), [0..2, 3..6]);
}

#[test]
fn coalescing_fills_the_workers() {
    let sums = bytes(&[15., 30., 10., 60., 0., 40., 4., 21.]);
    let packed = |workers| pack(&sums, 0..8, target(sums.iter().sum(), workers, &spark(&[])), MB);
    assert_eq!(target(sums.iter().sum(), 4, &spark(&[])), 45 * MB);
    assert_eq!(packed(1), [0..3, 3..5, 5..7, 7..8]);
    assert_eq!(packed(4), [0..2, 2..3, 3..4, 4..7, 7..8]);
}

#[test]
fn a_tiny_range_joins_its_smaller_neighbour() {
    assert_eq!(pack(&bytes(&[64., 0.5, 70., 0.25]), 0..4, 64 * MB, MB), [0..2, 2..4]);
    assert_eq!(pack(&bytes(&[70., 0.5, 64., 0.25]), 0..4, 64 * MB, MB), [0..1, 1..4]);
}

#[test]
fn spark_splits_only_sides_whose_partner_rows_never_count_alone() {
    let sides = |kind| [Side::Left, Side::Right].map(|side| spark_can_split(kind, side));
    assert_eq!(sides(JoinKind::Inner), [true, true]);
    assert_eq!([JoinKind::Left, JoinKind::Semi, JoinKind::Anti].map(sides), [[true, false]; 3]);
    assert_eq!([JoinKind::Full, JoinKind::Mark].map(sides), [[false, false]; 2]);
}

#[test]
fn strategies_follow_sizes_hints_and_memory() {
    let size =
        |bytes| BuildSize { bytes, fits: true, other_side_bytes: 900 * MB, partitions: 200, ..BuildSize::default() };
    let (native, spark_defaults) = (Settings::default(), spark(&[]));
    assert_eq!(choose(None, size(10 * MB), &spark_defaults), Strategy::Broadcast);
    assert_eq!(choose(None, size(10 * MB + 1), &spark_defaults), Strategy::SortMerge);
    assert_eq!(choose(None, BuildSize { fill: Some(0.1), ..size(MB) }, &spark_defaults), Strategy::SortMerge);
    assert_eq!(choose(None, size(300 * MB), &spark(&[("prefer_sort_merge", "false")])), Strategy::ShuffledHash);
    assert_eq!(choose(None, size(301 * MB), &spark(&[("prefer_sort_merge", "false")])), Strategy::SortMerge);
    let local = spark(&[("shuffled_hash_threshold", "64MiB")]);
    assert_eq!(
        choose(None, BuildSize { largest_partition: Some(64 * MB), ..size(500 * MB) }, &local),
        Strategy::ShuffledHash
    );
    assert_eq!(choose(None, size(500 * MB), &native), Strategy::Broadcast);
    let hint = Some(JoinHint::Broadcast(Side::Right));
    assert_eq!(choose(hint, size(500 * MB), &spark_defaults), Strategy::Broadcast);
    assert_eq!(choose(hint, BuildSize { fits: false, ..size(500 * MB) }, &native), Strategy::ShuffledHash);
    assert_eq!(choose(Some(JoinHint::Merge), size(1), &native), Strategy::SortMerge);
}
