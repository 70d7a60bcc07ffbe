//! Each kernel, and its scalar twin, against the plainest way to get the same answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType as Arrow, Field as ArrowField, Int8Type, Int32Type};

use super::samples::*;
use super::{Scalar, *};
use crate::expr::format_scalar;
use crate::runtime::Context;

#[test]
fn masks_match_their_tests_and_rows() {
    for_both_twins(|rng, len| {
        let values: Vec<i32> = (0..=len).map(|_| rng.i32(-2..3)).collect();
        let (a, b) = (&values[1..], &values[..len]);
        let less = simd::simd!(mask::test_pairs(a, b, |a, b| a < b));
        assert!(less.iter().eq(a.iter().zip(b).map(|(a, b)| a < b)));
        for one_in in [1, 2, 40] {
            let bits = bits(rng, len, one_in);
            let rows: Vec<_> = bits.set_indices().map(|row| row as u32).collect();
            assert_eq!((mask::count(&bits), mask::to_rows(&bits)), (rows.len(), rows.clone()));
            assert_eq!(mask::from_rows(rows, len), bits);
            assert!(mask::to_flags(&bits).into_iter().eq(bits.iter().map(i32::from)));
            let picks: Vec<_> = (0..2 * len).map(|_| rng.u32(..len as u32)).collect();
            assert!(gather::take_bits(&bits, &picks).iter().eq(picks.iter().map(|&row| bits.value(row as usize))));
        }
    });
}

#[test]
#[should_panic(expected = "row 3 is not among 3")]
fn gathering_refuses_a_row_out_of_bounds() {
    gather::take(&[1, 2, 3], &[0, 3]);
}

#[test]
fn every_shape_takes_slices_and_joins_alike() {
    for_both_twins(|rng, len| {
        for (physical, pool) in pools() {
            let values = draw(rng, &pool, len);
            let picks: Vec<_> = (0..len / 2).map(|_| rng.u32(..len as u32)).collect();
            let shapes = shapes(&values, physical);
            let ints = values.iter().filter_map(Scalar::as_int);
            for vector in &shapes {
                assert_eq!(scalars(&vector.simple()), values);
                assert_eq!(scalars(&vector.slice(len / 3, len / 2)), values[len / 3..][..len / 2]);
                assert!(scalars(&vector.take(&picks)).iter().eq(picks.iter().map(|&row| &values[row as usize])));
                assert_eq!(vector.flat().int_bounds(), ints.clone().min().zip(ints.clone().max()));
                let nulls = vector.nulls();
                assert!(
                    (0..len).all(|row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) == values[row].is_null())
                );
            }
            assert_eq!(scalars(&Vector::concat(&shapes)), vec![values; shapes.len()].concat());
        }
    });
}

#[test]
fn hashes_are_equal_exactly_when_values_are() {
    for_both_twins(|rng, len| {
        for (physical, pool) in pools() {
            let (first, second) = (draw(rng, &pool, len), draw(rng, &pool, len));
            let (mut by_key, mut by_hash) = (BTreeMap::new(), BTreeMap::new());
            for (a, b) in shapes(&first, physical).into_iter().zip(shapes(&second, physical).into_iter().rev()) {
                for (row, hash) in hash::hash_rows(&[a, b], len).into_iter().enumerate() {
                    let key = (&first[row], &second[row]);
                    assert_eq!(*by_key.entry(key).or_insert(hash), hash, "{key:?}");
                    assert_eq!(*by_hash.entry(hash).or_insert(key), key);
                    let alone = [key.0, key.1].map(|value| Vector::constant(value, physical, 1));
                    assert_eq!(hash::hash_rows(&alone, 1), [hash]);
                }
            }
        }
    });
}

#[test]
fn views_are_laid_out_as_arrows_are() {
    let bytes: Vec<u8> = (1..=20).collect();
    for len in 0..=bytes.len() {
        assert_eq!(u128::of(&bytes[..len], 3, 9), builder::make_view(&bytes[..len], 3, 9));
    }
}

#[test]
fn key_sets_hold_their_keys() {
    let context = Context::for_test();
    for_both_twins(|rng, len| {
        for least in [
            -40,
            i32::MIN.into(),
            i128::from(i32::MAX) - 100,
            i128::from(i32::MAX) - 50,
            i128::from(i64::MIN),
            i128::from(i64::MAX) - 99,
        ] {
            let keys: BTreeSet<i128> = (0..len).map(|_| least + rng.i128(0..100)).collect();
            let inserted = Vector::from(Values::narrowest(keys.iter().copied().collect()));
            let edges = ints(Width::W128).into_iter().filter_map(|edge| edge.as_int());
            let probes: Vec<_> = (least - 2..least + 102).chain(edges).collect();
            let bitmap = KeyBitmapBuilder::new(least, least + 99, &context.memory).unwrap();
            bitmap.insert(&inserted.entries().values);
            let bitmap = bitmap.finish(&context.memory).unwrap();
            assert_eq!(bitmap.len(), keys.len());
            assert!(bitmap.contains(&probes.clone().into()).iter().eq(probes.iter().map(|probe| keys.contains(probe))));
            let narrow: Vec<i32> = probes.iter().filter_map(|&probe| probe.try_into().ok()).collect();
            assert!(
                bitmap
                    .contains(&narrow.clone().into())
                    .iter()
                    .eq(narrow.iter().map(|&probe| keys.contains(&probe.into())))
            );
            assert!(bitmap.ranks(&bitmap.offsets(&inserted.entries().values)).into_iter().eq(0..keys.len() as u32));
            for low in probes {
                let high = low.saturating_add(3);
                assert_eq!(bitmap.has_any_between(low, high), keys.range(low..=high).next().is_some());
            }
            let (bloom, hashes) = (Bloom::new(len, &context.memory).unwrap(), hash::hash_rows(&[inserted], keys.len()));
            bloom.insert(&hashes);
            assert_eq!(mask::count(&bloom.contains(&hashes)), keys.len());
            assert!(mask::count(&bloom.contains(&Vec::from_iter((0..1000).map(|_| rng.u64(..))))) < 60);
        }
    });
}

/// Reads `array`, checks its type and the text of its values, and takes it back to Arrow in both nested forms.
fn check_interchange(array: impl Array + 'static, ty: &str, expected: &str) {
    let array: ArrayRef = Arc::new(array);
    let found = DataType::from_arrow(&ArrowField::new("x", array.data_type().clone(), true)).unwrap();
    let vector = from_arrow(&array).unwrap();
    let texts: Vec<_> = scalars(&vector).iter().map(|value| format_scalar(value, &found)).collect();
    assert_eq!((found.to_string(), texts.join("|")), (ty.to_string(), expected.to_string()));
    for form in [vector.clone(), vector.simple(), vector.slice(1, vector.len() - 1)] {
        let back = to_arrow(&form, &found).unwrap();
        back.to_data().validate_full().unwrap();
        assert_eq!(*back.data_type(), found.to_arrow());
        assert_eq!(scalars(&from_arrow(&back).unwrap()), scalars(&form));
    }
}

#[test]
fn flat_arrow_types_go_there_and_back() {
    check_interchange(NullArray::new(2), "NULL", "NULL|NULL");
    check_interchange(BooleanArray::from(vec![Some(true), None, Some(false)]), "BOOLEAN", "true|NULL|false");
    check_interchange(Int8Array::from(vec![-128, 127]), "TINYINT", "-128|127");
    check_interchange(UInt16Array::from(vec![0, u16::MAX]), "USMALLINT", "0|65535");
    check_interchange(UInt32Array::from(vec![0, u32::MAX]), "UINTEGER", "0|4294967295");
    check_interchange(UInt64Array::from(vec![0, u64::MAX]), "UBIGINT", "0|18446744073709551615");
    check_interchange(Float32Array::from(vec![0.1, f32::NAN]), "FLOAT", "0.1|nan");
    let decimals = |scale| Decimal128Array::from(vec![-5, 120]).with_precision_and_scale(5, scale).unwrap();
    check_interchange(decimals(2), "DECIMAL(5,2)", "-0.05|1.20");
    check_interchange(decimals(-2), "DECIMAL(7,0)", "-500|12000");
    check_interchange(Date64Array::from(vec![-86_400_000, 0]), "DATE", "1969-12-31|1970-01-01");
    check_interchange(Time32SecondArray::from(vec![61]), "TIME", "00:01:01");
    check_interchange(Time64NanosecondArray::from(vec![1000]), "TIME", "00:00:00.000001");
    check_interchange(TimestampMillisecondArray::from(vec![-1]), "TIMESTAMP", "1969-12-31 23:59:59.999");
    check_interchange(TimestampNanosecondArray::from(vec![1]), "TIMESTAMP_NS", "1970-01-01 00:00:00.000000001");
    let zoned = TimestampSecondArray::from(vec![1]).with_timezone("Asia/Tokyo");
    check_interchange(zoned, "TIMESTAMP WITH TIME ZONE", "1970-01-01 00:00:01+00");
    check_interchange(DurationSecondArray::from(vec![-90]), "INTERVAL", "-00:01:30");
    check_interchange(IntervalYearMonthArray::from(vec![14]), "INTERVAL", "1 year 2 months");
    let texts = vec![Some("é"), None, Some("longer than a view")];
    check_interchange(LargeStringArray::from(texts.clone()), "VARCHAR", "é|NULL|longer than a view");
    check_interchange(StringViewArray::from(texts.clone()), "VARCHAR", "é|NULL|longer than a view");
    check_interchange(DictionaryArray::<Int8Type>::from_iter(texts), "VARCHAR", "é|NULL|longer than a view");
    check_interchange(RunArray::<Int32Type>::from_iter([Some("a"), Some("a"), None]), "VARCHAR", "a|a|NULL");
    check_interchange(FixedSizeBinaryArray::try_from_iter([[b'a', 0xFF]].into_iter()).unwrap(), "BLOB", "a\\xFF");
}

#[test]
fn nested_arrow_types_go_there_and_back() {
    let lists = || [Some(vec![Some(1), None]), None, Some(vec![Some(3), Some(4)])];
    let large = LargeListArray::from_iter_primitive::<Int32Type, _, _>(lists());
    check_interchange(large.clone(), "INTEGER[]", "[1, NULL]|NULL|[3, 4]");
    check_interchange(large.slice(1, 2), "INTEGER[]", "NULL|[3, 4]");
    let fixed = FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(lists(), 2);
    check_interchange(fixed, "INTEGER[]", "[1, NULL]|NULL|[3, 4]");

    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    maps.append(false).unwrap();
    maps.keys().append_value("k");
    maps.values().append_null();
    maps.append(true).unwrap();
    maps.append(true).unwrap();
    let maps = maps.finish();
    check_interchange(maps.clone(), "MAP(VARCHAR, INTEGER)", "NULL|{k=NULL}|{}");

    let members: [ArrayRef; 3] = [Arc::new(large), Arc::new(maps), Arc::new(NullArray::new(3))];
    let fields = ["l", "m", "n"]
        .iter()
        .zip(&members)
        .map(|(name, array)| ArrowField::new(*name, array.data_type().clone(), true));
    let structs = StructArray::new(fields.collect(), members.into(), Some([true, true, false].into_iter().collect()));
    let expected = "{'l': [1, NULL], 'm': NULL, 'n': NULL}|{'l': NULL, 'm': {k=NULL}, 'n': NULL}|NULL";
    check_interchange(structs, "STRUCT(l INTEGER[], m MAP(VARCHAR, INTEGER), n NULL)", expected);
}

#[test]
fn interchange_refuses_to_lose_anything() {
    let refusal = |array: ArrayRef| from_arrow(&array).unwrap_err().to_string();
    assert!(refusal(Arc::new(DurationNanosecondArray::from(vec![1]))).contains("would lose digits"));
    assert!(refusal(Arc::new(TimestampSecondArray::from(vec![i64::MAX]))).contains("out of range"));
    assert!(DataType::from_arrow(&ArrowField::new("x", Arrow::Struct(Default::default()), true)).is_err());
    assert_eq!(DataType::from_arrow(&Field::new("id", DataType::Uuid).to_arrow()).unwrap(), DataType::Uuid);
}

#[test]
fn a_decimal_with_more_digits_than_its_type_is_an_error() {
    let long = Decimal256Array::from(vec![arrow::datatypes::i256::MAX]).with_precision_and_scale(30, 3).unwrap();
    let scaled = Decimal128Array::from(vec![i128::MAX]).with_precision_and_scale(5, -2).unwrap();
    for array in [Arc::new(long) as ArrayRef, Arc::new(scaled)] {
        assert!(from_arrow(&array).unwrap_err().to_string().contains("too many digits"));
    }
}

#[test]
fn a_few_rows_that_wait_let_go_of_the_rest() {
    let many = Vector::from(Flat::from(Vec::from_iter(0..100_000_i32)));
    let (few, _) = many.slice(7, 2).detached(usize::MAX / 2);
    assert_eq!(few.scalar(1), Scalar::Int(8));
    assert!(with_ints!(&few.values, ints => ints.inner().capacity()) < 1000);
}

#[test]
fn values_that_no_row_has_are_null_in_a_range() {
    let coded = Vector::from(Flat::from(Vec::from_iter((0..100_i32).map(|row| row % 2 * 3)))).over_range().unwrap();
    let entries: Vec<_> = (0..coded.entries().len()).map(|entry| coded.entries().scalar(entry)).collect();
    assert_eq!(entries, [Scalar::Int(0), Scalar::Null, Scalar::Null, Scalar::Int(3)]);
    assert!(coded.nulls().is_none_or(|nulls| nulls.null_count() == 0));
}
