//! Each kernel, and its scalar twin, against the same computation done one value at a time.

use fastrand::Rng;

use super::calendar::Civil;
use super::*;
use crate::error::Result;
use crate::settings::Settings;
use crate::vector::samples::*;
use crate::vector::{Batch, DataType, Flat, Physical, Scalar, Vector, Width};

const COMPARISONS: [CompareOp; 8] = {
    use CompareOp::*;
    [Eq, Ne, Lt, Le, Gt, Ge, Same, Distinct]
};

fn column(position: u32, ty: &DataType) -> Expr {
    Expr::column(ColumnId(position), ty.clone())
}

fn type_of(physical: Physical) -> DataType {
    match physical {
        Physical::Int => DataType::HugeInt,
        Physical::Float => DataType::Double,
        Physical::Bytes => DataType::Text,
    }
}

fn truth(value: Option<bool>) -> Scalar {
    value.map_or(Scalar::Null, |value| Scalar::Int(value.into()))
}

fn run(expr: &Expr, columns: &[Vector]) -> Result<Vec<Scalar>> {
    Ok(scalars(&expr.evaluate(&Batch::new(columns.to_vec(), columns[0].len()))?))
}

fn call(name: &str, args: impl Into<Vec<Expr>>) -> Expr {
    bind_function(name, args.into(), &Settings::default()).unwrap()
}

/// Checks `expr` on every shape of two columns. The model gives `None` for a row that must fail.
fn check(
    expr: &Expr,
    physical: Physical,
    a: &[Scalar],
    b: &[Scalar],
    model: impl Fn(&Scalar, &Scalar) -> Option<Scalar>,
) {
    let expected: Option<Vec<_>> = a.iter().zip(b).map(|(a, b)| model(a, b)).collect();
    for (left, right) in shapes(a, physical).into_iter().zip(shapes(b, physical).into_iter().rev().cycle().skip(1)) {
        assert_eq!(run(expr, &[left, right]).ok(), expected, "{expr:?} of {a:?} and {b:?}");
    }
}

/// Two varying columns, and then each beside a constant one.
fn pairs(rng: &mut Rng, pool: &[Scalar], len: usize) -> [[Vec<Scalar>; 2]; 3] {
    let (a, b, same) = (draw(rng, pool, len), draw(rng, pool, len), vec![draw(rng, pool, 1).remove(0); len]);
    [[a.clone(), b.clone()], [a, same.clone()], [same, b]]
}

fn compared(op: CompareOp, a: &Scalar, b: &Scalar) -> Scalar {
    truth(match op {
        CompareOp::Same => Some(a == b),
        CompareOp::Distinct => Some(a != b),
        _ if a.is_null() || b.is_null() => None,
        CompareOp::Eq => Some(a == b),
        CompareOp::Ne => Some(a != b),
        CompareOp::Lt => Some(a < b),
        CompareOp::Le => Some(a <= b),
        CompareOp::Gt => Some(a > b),
        CompareOp::Ge => Some(a >= b),
    })
}

#[test]
fn comparisons_order_values_as_scalars_do() {
    for_both_twins(|rng, len| {
        for (physical, pool) in pools() {
            let ty = type_of(physical);
            for op in COMPARISONS {
                for [a, b] in pairs(rng, &pool, len) {
                    check(&Expr::compare(op, column(0, &ty), column(1, &ty)), physical, &a, &b, |a, b| {
                        Some(compared(op, a, b))
                    });
                }
            }
        }
    });
}

#[test]
fn in_lists_find_their_items() {
    for_both_twins(|rng, len| {
        for (physical, pool) in pools() {
            let values = draw(rng, &pool, len);
            let items = if physical == Physical::Int { ints(Width::W128) } else { pool };
            for count in [2, 5, 60] {
                let (ty, list) = (type_of(physical), draw(rng, &items, count));
                let literals = list.iter().map(|item| Expr::literal(item.clone(), ty.clone())).collect();
                let expr = bind_in_list(column(0, &ty), literals, &Settings::default()).unwrap();
                check(&expr, physical, &values, &values, |value, _| {
                    let unknown = value.is_null() || (!list.contains(value) && list.contains(&Scalar::Null));
                    Some(truth((!unknown).then(|| list.contains(value))))
                });
            }
        }
    });
}

#[test]
fn integer_arithmetic_is_exact_or_fails() {
    type Model = fn(i128, i128) -> Option<i128>;
    let models: [(&str, Model); 5] = [
        ("+", i128::checked_add),
        ("-", i128::checked_sub),
        ("*", i128::checked_mul),
        ("//", i128::checked_div),
        ("%", i128::checked_rem),
    ];
    for_both_twins(|rng, len| {
        for ty in [DataType::Integer, DataType::UInteger, DataType::BigInt, DataType::UBigInt, DataType::HugeInt] {
            let fits = cast::within(&ty);
            let pool: Vec<_> = ints(Width::W128).into_iter().filter(|int| fits(&int.as_int().unwrap())).collect();
            for (name, compute) in models {
                let model = |a: &Scalar, b: &Scalar| match (a.as_int(), b.as_int()) {
                    (Some(_), Some(-1)) if name == "%" => Some(Scalar::Int(0)),
                    (Some(a), Some(b)) => compute(a, b).filter(fits).map(Scalar::Int),
                    _ => Some(Scalar::Null),
                };
                let expr = call(name, [column(0, &ty), column(1, &ty)]);
                for [a, b] in pairs(rng, &pool, len) {
                    let (good, bad): (Vec<_>, Vec<_>) = a.into_iter().zip(b).partition(|(a, b)| model(a, b).is_some());
                    for rows in [good.clone(), good.into_iter().chain(bad.into_iter().take(1)).collect()] {
                        let (a, b): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
                        check(&expr, Physical::Int, &a, &b, model);
                    }
                }
            }
        }
    });
}

#[test]
fn division_by_a_constant_is_exact() {
    for_both_twins(|rng, len| {
        for width in [Width::W32, Width::W64, Width::W128] {
            let values = draw(rng, &ints(width), len);
            for divisor in [1, 2, 3, 7, -7, 1 << 30, i32::MAX.into(), 1 << 40, i64::MAX.into(), i128::MAX] {
                for (name, compute) in [("//", i128::checked_div as fn(_, _) -> _), ("%", i128::checked_rem)] {
                    let ty = DataType::HugeInt;
                    let expr = call(name, [column(0, &ty), Expr::literal(Scalar::Int(divisor), ty)]);
                    check(&expr, Physical::Int, &values, &values, |value, _| {
                        value.as_int().map_or(Some(Scalar::Null), |value| compute(value, divisor).map(Scalar::Int))
                    });
                }
                let flat = Flat::from_scalars(&values, Physical::Int);
                if let Some(rounded) = divide::divide_by_constant(&flat.values, divisor, divide::Division::Rounded) {
                    let expected = flat
                        .values
                        .ints::<i128>()
                        .iter()
                        .map(|int| cast::divide_rounding(*int, divisor))
                        .collect::<Vec<_>>();
                    assert_eq!(rounded.ints::<i128>(), expected);
                }
            }
        }
    });
}

#[test]
fn conditions_have_three_values_and_guard_what_follows() {
    let (a, b) = (column(0, &DataType::Boolean), column(1, &DataType::Boolean));
    let [x, y] = [0, 1].map(|position| column(position, &DataType::Integer));
    let is_one = Expr::compare(CompareOp::Eq, call("//", [y.clone(), x.clone()]), number_literal("1").unwrap());
    let case =
        bind_case(vec![(a.clone(), call("//", [y.clone(), x.clone()]))], x.clone(), &Settings::default()).unwrap();
    for_both_twins(|rng, len| {
        for [left, right] in pairs(rng, &[Scalar::Int(0), Scalar::Int(1)], len) {
            let check = |expr: &Expr, model: fn(Option<bool>, Option<bool>) -> Option<bool>| {
                let flag = |value: &Scalar| value.as_int().map(|int| int != 0);
                check(expr, Physical::Int, &left, &right, |a, b| Some(truth(model(flag(a), flag(b)))));
            };
            let and = |a: Option<bool>, b| if a == Some(false) || b == Some(false) { Some(false) } else { a.and(b) };
            check(&Expr::all([a.clone(), b.clone()]), and);
            check(&Expr::any([a.clone(), b.clone()]), |a, b| {
                if a == Some(true) || b == Some(true) { Some(true) } else { a.and(b) }
            });
            check(&a.clone().negate(), |a, _| a.map(|a| !a));
            check(&a.clone().null_test(), |a, _| Some(a.is_none()));
            check(&call("coalesce", [x.clone(), y.clone()]), Option::or);
            check(&Expr::all([a.clone(), is_one.clone()]), |a, b| if a? { b } else { a });
            check(&case, |a, b| if a? { b } else { a });
        }
    });
}

#[test]
fn a_comparison_with_a_constant_leaves_the_column_bare() {
    let settings = Settings::default();
    let ty = DataType::Decimal { precision: 3, scale: 1 };
    let values = [-999, -16, -15, -14, 0, 14, 15, 16, 999].map(Scalar::Int).into_iter().chain([Scalar::Null]);
    let values: Vec<_> = values.collect();
    for (text, hundredths) in
        [("1.50", 150), ("1.55", 155), ("-1.55", -155), ("0", 0), ("100", 10_000), ("-99.95", -9995)]
    {
        for op in COMPARISONS {
            let expr = bind_comparison(op.flipped(), number_literal(text).unwrap(), column(0, &ty), &settings).unwrap();
            assert!(expr.args.first().is_none_or(|arg| arg.as_column().is_some()), "{expr:?}");
            check(&expr, Physical::Int, &values, &values, |value, _| {
                Some(compared(
                    op,
                    &value.as_int().map_or(Scalar::Null, |int| Scalar::Int(int * 10)),
                    &Scalar::Int(hundredths),
                ))
            });
        }
    }
    let noon = cast(Expr::literal(Scalar::text("1969-12-31 12:00"), DataType::Text), &DataType::Timestamp, &settings);
    let expr = bind_comparison(CompareOp::Ge, column(0, &DataType::Date), noon.unwrap(), &settings).unwrap();
    assert_eq!(expr.display(&|_| "d".into()), "d > DATE '1969-12-31'");
}

#[test]
fn civil_dates_agree_with_jiff() {
    let epoch = jiff::civil::date(1970, 1, 1);
    for days in (-4_000_000i32..2_900_000).step_by(997).chain(-800..800).chain(10_900..11_100) {
        let date = epoch + jiff::Span::new().days(days);
        let civil = Civil { year: date.year().into(), month: date.month() as u32, day: date.day() as u32 };
        assert_eq!((Civil::of(days), civil.days()), (civil, days.into()));
        assert_eq!(civil.month_length(), date.days_in_month() as u32);
    }
    for days in [i32::MIN, i32::MAX] {
        assert_eq!(Civil::of(days).days(), i64::from(days));
    }
    for_both_twins(|rng, len| {
        let days = draw(rng, &[0, -1, 59, 11_016, -719_528, 2_000_000_000, -2_000_000_000].map(Scalar::Int), len);
        check(&call("year", [column(0, &DataType::Date)]), Physical::Int, &days, &days, |day, _| {
            Some(day.as_int().map_or(Scalar::Null, |day| Scalar::Int(Civil::of(day as i32).year.into())))
        });
    });
}

#[test]
fn like_agrees_with_a_regular_expression() {
    let spell = |rng: &mut Rng, letters: &[char], most: usize| {
        String::from_iter((0..rng.usize(..most)).map(|_| letters[rng.usize(..letters.len())]))
    };
    for_both_twins(|rng, len| {
        let pool: Vec<String> = (0..40).map(|_| spell(rng, &['a', 'b', 'é'], 20)).collect();
        let values = draw(rng, &Vec::from_iter(pool.iter().map(|text| Scalar::text(text))), len);
        for _ in 0..12 {
            let pattern: String = spell(rng, &['a', 'b', 'é', '%', '%', '%', '_'], 9);
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('%', ".*").replace('_', "."))).unwrap();
            let patterns = vec![Scalar::text(&pattern); len];
            for pattern in [Expr::literal(Scalar::text(&pattern), DataType::Text), column(1, &DataType::Text)] {
                let expr = call("like", [column(0, &DataType::Text), pattern]);
                check(&expr, Physical::Bytes, &values, &patterns, |text, _| {
                    Some(truth(text.as_str().map(|text| regex.is_match(text))))
                });
            }
        }
    });
}

#[test]
fn quick_paths_agree_with_the_general_ones() {
    let settings = Settings::default();
    let text = |text: &str| Expr::literal(Scalar::text(text), DataType::Text);
    let (time, float) = (|| column(0, &DataType::Timestamp), || column(0, &DataType::Double));
    let times = [0, -1, 951_868_799_000_000, 1_706_704_496_000_000, -62_162_035_200_000_001].map(Scalar::Int);
    let floats = [0.5, -0.5, 1.5, -2.5, 0.125, 1e12 + 0.5, -0.0].map(Scalar::Float);
    let words = ["", "@AZ[`az{", "Twelve bytes", "Longer than ONE view"].map(Scalar::text);
    let mut cases = Vec::new();
    // One value that the quick path turns away sends the whole batch down the general one.
    for unit in ["month", "quarter", "year"] {
        let calls = [
            call("date_trunc", [text(unit), time()]),
            call("date_part", [text(unit), time()]),
            call("-", [time(), text(&format!("13 {unit} 1 day 1 hour"))]),
        ];
        cases.extend(calls.map(|expr| (expr, &times[..], Scalar::Int(i64::MAX.into()))));
    }
    for ty in [DataType::BigInt, DataType::Decimal { precision: 30, scale: 2 }] {
        cases.push((cast(float(), &ty, &settings).unwrap(), &floats, Scalar::Float(1e18)));
    }
    cases.extend(
        ["upper", "lower"].map(|name| (call(name, [column(0, &DataType::Text)]), &words[..], Scalar::text("é"))),
    );
    for_both_twins(|rng, len| {
        for (expr, pool, odd) in &cases {
            let values = [draw(rng, pool, len), vec![odd.clone()]].concat();
            let results = |len| {
                run(
                    expr,
                    &[Flat::from_scalars(
                        &values[..len],
                        expr.args.last().map_or(Physical::Int, |arg| arg.ty.physical()),
                    )
                    .into()],
                )
                .unwrap()
            };
            assert_eq!(results(len), results(len + 1)[..len], "{expr:?}");
        }
    });
}
