//! Reads arguments and builds results one row at a time, for kernels that have no faster form.

use std::cell::Cell;

use arrow::array::NullBufferBuilder;
use arrow::buffer::NullBuffer;

use crate::error::{Result, error};
use crate::runtime::{check_cancelled, format_bytes, most_batch_bytes};
use crate::vector::{
    DataType, Flat, Int, Interval, Lists, MAX_TEXT_BYTES, Physical, TextBuilder, Values, Vector, with_ints,
};

/// What one call may make up for one batch, where its result can be far larger than its arguments.
const MAX_MADE_BYTES: usize = 256 << 20;

/// Rows may share one long text, and then results that are merely as long can take far more than the arguments.
fn most_result_bytes() -> usize {
    most_batch_bytes().max(MAX_MADE_BYTES)
}

/// The arguments of a call for one batch.
pub struct Rows<'a> {
    pub args: &'a [Vector],
    pub len: usize,
    /// The rows whose result is NULL whatever the kernel makes of them.
    pub nulls: Option<NullBuffer>,
    is_strict: bool,
    made_bytes: Cell<usize>,
}

impl<'a> Rows<'a> {
    /// If `strict`, a NULL in any argument makes the result NULL.
    pub fn new(args: &'a [Vector], len: usize, strict: bool) -> Self {
        let spreading = args.iter().filter(|_| strict);
        let nulls = spreading.fold(None, |all, arg| NullBuffer::union(all.as_ref(), arg.nulls().as_ref()));
        Self { args, len, nulls, is_strict: strict, made_bytes: Cell::new(0) }
    }

    #[inline(always)]
    pub fn is_valid(&self, index: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index))
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_> {
        Row { rows: self, index }
    }

    /// One value for each row of an argument.
    pub fn values(&self, arg: usize) -> Values {
        self.args[arg].flat().values.clone()
    }

    pub fn result(&self, values: impl Into<Values>) -> Result<Vector> {
        Ok(Flat::new(values, self.nulls.clone()).into())
    }

    /// Calls `compute` for each row that is not NULL already; it pushes one value.
    pub fn build(&self, physical: Physical, compute: &dyn Fn(Row, &mut Builder) -> Result<()>) -> Result<Vector> {
        let (mut builder, most_bytes) = (Builder::new(physical, self.len), most_result_bytes());
        for index in 0..self.len {
            builder.check(index, most_bytes)?;
            if self.is_valid(index) { compute(self.row(index), &mut builder)? } else { builder.push_null() }
        }
        Ok(builder.finish())
    }

    /// The same, but once for each value where the only argument that varies is integers from a narrow range.
    pub fn build_by_value(
        &self,
        physical: Physical,
        compute: &dyn Fn(Row, &mut Builder) -> Result<()>,
    ) -> Result<Vector> {
        let mut varying = self.args.iter().filter(|arg| !arg.is_constant());
        let coded = varying.next().filter(|_| varying.next().is_none()).and_then(Vector::over_range);
        let by_value = coded.and_then(|coded| {
            let (values, len) = (Vector::shared(coded.entries().clone()), coded.entries().len());
            let resized = |arg: &Vector| if arg.is_constant() { arg.slice(0, len) } else { values.clone() };
            let args: Vec<_> = self.args.iter().map(resized).collect();
            // An error may come from a value that no row has, so it is for the rows to raise it.
            Some(coded.with_entries(Rows::new(&args, len, self.is_strict).build(physical, compute).ok()?.flat()))
        });
        by_value.map_or_else(|| self.build(physical, compute), Ok)
    }

    /// As [`Self::build`], where `compute` pushes the items of one list of type `ty`.
    pub fn build_lists(&self, ty: &DataType, compute: &dyn Fn(Row, &mut Builder) -> Result<()>) -> Result<Vector> {
        let mut items = Builder::new(ty.item().expect("the type is a list").physical(), self.len);
        let (mut lengths, most_bytes) = (Vec::with_capacity(self.len), most_result_bytes());
        for index in 0..self.len {
            items.check(index, most_bytes)?;
            let before = items.nulls.len();
            if self.is_valid(index) {
                compute(self.row(index), &mut items)?;
            }
            lengths.push(items.nulls.len() - before);
        }
        Lists::new(lengths, items.finish(), self.nulls.clone())?.into_vector(ty)
    }
}

/// The arguments of one row, by position.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows<'a>,
    pub index: usize,
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn place(self, arg: usize) -> (&'a Flat, usize) {
        let vector = &self.rows.args[arg];
        (vector.entries(), vector.entry(self.index))
    }

    pub fn width(self) -> usize {
        self.rows.args.len()
    }

    #[inline(always)]
    pub fn has(self, arg: usize) -> bool {
        arg < self.width()
    }

    #[inline(always)]
    pub fn is_null(self, arg: usize) -> bool {
        let (flat, entry) = self.place(arg);
        !flat.is_valid(entry)
    }

    #[inline(always)]
    pub fn wide(self, arg: usize) -> i128 {
        let (flat, entry) = self.place(arg);
        with_ints!(&flat.values, ints => ints[entry].wide())
    }

    /// An integer, or the nearest that has 64 bits.
    #[inline(always)]
    pub fn int(self, arg: usize) -> i64 {
        let (flat, entry) = self.place(arg);
        with_ints!(&flat.values, ints => ints[entry].wide().clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    #[inline(always)]
    pub fn float(self, arg: usize) -> f64 {
        let (flat, entry) = self.place(arg);
        flat.values.as_floats()[entry]
    }

    pub fn interval(self, arg: usize) -> Interval {
        Interval::unpack(self.wide(arg))
    }

    #[inline(always)]
    pub fn bytes(self, arg: usize) -> &'a [u8] {
        let (flat, entry) = self.place(arg);
        flat.values.as_texts().get(entry)
    }

    pub fn text(self, arg: usize) -> &'a str {
        std::str::from_utf8(self.bytes(arg)).unwrap_or_default()
    }

    /// Asks leave to make up `count` things of `bytes` each.
    pub fn allow(self, count: usize, bytes: usize) -> Result<()> {
        let made = self.rows.made_bytes.get().saturating_add(count.saturating_mul(bytes));
        if made > MAX_MADE_BYTES {
            return Err(error!(Value, "the results for one batch of rows would exceed {} MiB", MAX_MADE_BYTES >> 20));
        }
        self.rows.made_bytes.set(made);
        Ok(())
    }
}

/// Collects the values of one physical form.
pub struct Builder {
    physical: Physical,
    /// The low 64 bits of each integer.
    ints: Vec<i64>,
    /// The integers that need more, with their places.
    wide: Vec<(usize, i128)>,
    floats: Vec<f64>,
    texts: TextBuilder,
    nulls: NullBufferBuilder,
    /// Room to write the next text in; pushing `()` takes it from here.
    pub draft: Vec<u8>,
}

impl Builder {
    pub fn new(physical: Physical, rows: usize) -> Self {
        let room = |form| if form == physical { rows } else { 0 };
        Self {
            physical,
            ints: Vec::with_capacity(room(Physical::Int)),
            wide: Vec::new(),
            floats: Vec::with_capacity(room(Physical::Float)),
            texts: TextBuilder::with_capacity(room(Physical::Bytes)),
            nulls: NullBufferBuilder::new(rows),
            draft: Vec::new(),
        }
    }

    /// Stops a batch of long values before `row`, if it was cancelled or has grown too large.
    #[inline(always)]
    fn check(&self, row: usize, most_bytes: usize) -> Result<()> {
        if self.texts.heap_bytes() > most_bytes {
            let most = format_bytes(most_bytes as u64);
            return Err(error!(
                Value,
                "the results for one batch of rows exceed {most}; lower batch_rows, or raise memory_limit"
            ));
        }
        if row.is_multiple_of(8) { check_cancelled() } else { Ok(()) }
    }

    pub fn push_null(&mut self) {
        match self.physical {
            Physical::Int => self.ints.push(0),
            Physical::Float => self.floats.push(0.0),
            Physical::Bytes => self.texts.push(&[]),
        }
        self.nulls.append_null();
        self.draft.clear();
    }

    #[inline(always)]
    fn push_int(&mut self, int: i128) {
        if i64::try_from(int).is_err() {
            self.wide.push((self.ints.len(), int));
        }
        self.ints.push(int as i64);
    }

    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.texts.push(bytes);
        self.nulls.append_non_null();
    }

    pub fn finish(mut self) -> Vector {
        let values = match self.physical {
            Physical::Int if self.wide.is_empty() => Values::narrowest(self.ints),
            Physical::Int => {
                let mut ints: Vec<i128> = self.ints.into_iter().map(i128::from).collect();
                self.wide.into_iter().for_each(|(at, int)| ints[at] = int);
                ints.into()
            }
            Physical::Float => Values::floats(self.floats),
            Physical::Bytes => self.texts.finish().into(),
        };
        Flat::new(values, self.nulls.finish()).into()
    }
}

fn addressable(text: &[u8]) -> Result<&[u8]> {
    if text.len() > MAX_TEXT_BYTES { Err(error!(Value, "a value cannot be longer than 2 GiB")) } else { Ok(text) }
}

/// What the computation of one row may return. `None` is NULL.
pub trait Output {
    const FALLIBLE: bool = false;
    fn push_to(self, builder: &mut Builder) -> Result<()>;
}

macro_rules! outputs {
    ($($ty:ty),+ => |$value:ident, $builder:ident| $push:expr) => {$(
        impl Output for $ty {
            #[inline]
            fn push_to(self, $builder: &mut Builder) -> Result<()> {
                let $value = self;
                $push;
                $builder.nulls.append_non_null();
                Ok(())
            }
        }
    )+};
}
outputs!(bool, i32, u32, i64, u64 => |value, builder| builder.push_int(value.into()));
outputs!(i128 => |value, builder| builder.push_int(value));
outputs!(usize => |value, builder| builder.push_int(value as i128));
outputs!(Interval => |value, builder| builder.push_int(value.pack()));
outputs!(f64 => |value, builder| builder.floats.push(value));
outputs!(String, &str, &[u8], Vec<u8>, [u8; 16] => |value, builder| builder.texts.push(addressable(AsRef::<[u8]>::as_ref(&value))?));
outputs!(() => |_written, builder| {
    builder.texts.push(addressable(&builder.draft)?);
    builder.draft.clear();
});

impl<T: Output> Output for Option<T> {
    const FALLIBLE: bool = T::FALLIBLE;

    #[inline]
    fn push_to(self, builder: &mut Builder) -> Result<()> {
        let Some(value) = self else {
            builder.push_null();
            return Ok(());
        };
        value.push_to(builder)
    }
}

impl<T: Output> Output for Result<T> {
    const FALLIBLE: bool = true;

    #[inline]
    fn push_to(self, builder: &mut Builder) -> Result<()> {
        self?.push_to(builder)
    }
}
