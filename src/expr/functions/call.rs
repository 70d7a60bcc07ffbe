//! A call whose arguments fit an entry of the registry, and the ways to give it a kernel.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::bind_function;
use super::enclosed::with_copies;
use crate::error::{Error, ErrorKind, Result, error};
use crate::expr::calendar::Zone;
use crate::expr::cast::{cast, is_zoned};
use crate::expr::rows::{Builder, Output, Row, Rows};
use crate::expr::{Expr, Function, Op, bind_case};
use crate::settings::Settings;
use crate::vector::simd::{self, simd};
use crate::vector::{DataType, Scalar, Texts, Values, Vector, View, mask};

type RowsKernel = Box<dyn Fn(&Rows) -> Result<Vector> + Send + Sync>;

/// What a kernel may capture.
pub trait Shared: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Shared for T {}

pub struct Call<'a> {
    pub name: &'static str,
    pub args: Vec<Expr>,
    pub settings: &'a Settings,
    /// What the kernel depends on besides its arguments.
    baked: String,
    traits: Traits,
}

/// See [`Function`].
#[derive(Clone, Copy)]
pub struct Traits {
    pub strict: bool,
    pub fallible: bool,
    pub volatile: bool,
}

impl Traits {
    pub const PLAIN: Self = Self { strict: true, fallible: false, volatile: false };
}

impl<'a> Call<'a> {
    pub fn new(name: &'static str, args: Vec<Expr>, settings: &'a Settings) -> Self {
        Self { name, args, settings, baked: String::new(), traits: Traits::PLAIN }
    }

    pub fn ty(&self, arg: usize) -> DataType {
        self.args[arg].ty.clone()
    }

    pub fn arg(&self, arg: usize) -> Expr {
        self.args[arg].clone()
    }

    pub fn constant(&self, arg: usize) -> Option<&Scalar> {
        self.args.get(arg)?.as_literal()
    }

    pub fn constant_text(&self, arg: usize) -> Option<&str> {
        self.constant(arg)?.as_str()
    }

    /// The error for an argument that decides the result's type or the kernel, and so cannot vary.
    pub fn needs_constant(&self, what: &str) -> Error {
        error!(Sql, "the {what} of {} must be a constant, and not NULL", self.name)
    }

    pub fn cast_arg(mut self, arg: usize, ty: &DataType) -> Result<Self> {
        self.args[arg] = cast(self.arg(arg), ty, self.settings)?;
        Ok(self)
    }

    pub fn cast_all(self, ty: &DataType) -> Result<Self> {
        (0..self.args.len()).try_fold(self, |call, arg| call.cast_arg(arg, ty))
    }

    pub fn with_args(self, args: Vec<Expr>) -> Self {
        Self { args, ..self }
    }

    /// Another function, in terms of which this one is spelled.
    pub fn bind(&self, name: &str, args: impl Into<Vec<Expr>>) -> Result<Expr> {
        bind_function(name, args.into(), self.settings)
    }

    /// For a function that is spelled with an argument in more than one place.
    pub fn copying(self, spell: impl FnOnce(Self) -> Result<Expr>) -> Result<Expr> {
        with_copies(self.name, self.args, |args| spell(Self::new(self.name, args, self.settings)))
    }

    /// What `spell` gives, but `instead` where the second argument is NULL and the first is not.
    pub fn unless_second_is_null(
        self,
        instead: impl FnOnce(&Self) -> Result<Expr>,
        spell: impl FnOnce(Self) -> Result<Expr>,
    ) -> Result<Expr> {
        if self.constant(1).is_some_and(|second| !second.is_null()) {
            return spell(self);
        }
        self.copying(|c| {
            let applies = Expr::all([c.arg(1).null_test(), c.arg(0).null_test().negate()]);
            let (instead, settings) = (instead(&c)?, c.settings);
            bind_case(vec![(applies, instead)], spell(c)?, settings)
        })
    }

    /// The session's zone, which the kernel then depends on.
    pub fn session_zone(&mut self) -> Result<Zone> {
        self.baked = format!("[{}]", self.settings.time_zone);
        Zone::named(&self.settings.time_zone)
    }

    /// The zone on whose clock an argument is read.
    pub fn zone_of(&mut self, arg: usize) -> Result<Zone> {
        if is_zoned(&self.args[arg].ty) { self.session_zone() } else { Ok(Zone::UTC) }
    }

    pub fn baking(self, detail: impl Display) -> Self {
        Self { baked: format!("{}[{detail}]", self.baked), ..self }
    }

    /// The kernel decides what a NULL argument gives.
    pub fn seeing_nulls(self) -> Self {
        Self { traits: Traits { strict: false, ..self.traits }, ..self }
    }

    pub fn fallible_if(self, fallible: bool) -> Self {
        Self { traits: Traits { fallible: self.traits.fallible || fallible, ..self.traits }, ..self }
    }

    pub fn fallible(self) -> Self {
        self.fallible_if(true)
    }

    pub fn volatile(self) -> Self {
        Self { traits: Traits { volatile: true, ..self.traits }, ..self }
    }

    /// A kernel for a whole batch.
    pub fn kernel(self, ty: DataType, kernel: impl Fn(&Rows) -> Result<Vector> + Shared) -> Result<Expr> {
        let Self { name, args, baked, traits, .. } = self;
        Ok(node(name, &baked, traits, args, ty, Box::new(kernel)))
    }

    /// A kernel for one row.
    pub fn each<O: Output>(self, ty: DataType, compute: impl Fn(Row) -> O + Shared) -> Result<Expr> {
        self.fallible_if(O::FALLIBLE).pushes(ty, move |row, out| compute(row).push_to(out))
    }

    /// A kernel that writes the text of one row, and returns `()` for it.
    pub fn writes<O: Output>(self, ty: DataType, write: impl Fn(Row, &mut Vec<u8>) -> O + Shared) -> Result<Expr> {
        self.fallible_if(O::FALLIBLE).pushes(ty, move |row, out| write(row, &mut out.draft).push_to(out))
    }

    fn pushes(self, ty: DataType, push: impl Fn(Row, &mut Builder) -> Result<()> + Shared) -> Result<Expr> {
        let (physical, volatile) = (ty.physical(), self.traits.volatile);
        self.kernel(
            ty,
            move |rows| if volatile { rows.build(physical, &push) } else { rows.build_by_value(physical, &push) },
        )
    }

    /// A kernel that pushes the items of one row's list.
    pub fn lists(self, item: DataType, push: impl Fn(Row, &mut Builder) -> Result<()> + Shared) -> Result<Expr> {
        let ty = DataType::List(item.into());
        self.kernel(ty.clone(), move |rows| rows.build_lists(&ty, &push))
    }

    /// A kernel whose result is a part of its first argument, and shares its heaps. It meets NULL rows too.
    pub fn slices(self, part: impl Fn(&[u8], Row) -> Range<usize> + Shared) -> Result<Expr> {
        let ty = self.ty(0);
        self.kernel(ty, move |rows| {
            let values = rows.values(0);
            let texts = values.as_texts();
            let views = texts.views.iter().enumerate().map(|(index, view)| {
                let bytes = texts.bytes(view);
                let part = part(bytes, rows.row(index));
                u128::of(&bytes[part.clone()], view.heap() as u32, (view.offset() + part.start) as u32)
            });
            rows.result(texts.with_views(simd::collect(views)))
        })
    }

    /// A test of the first argument's texts, a batch at a time.
    pub fn tests(self, test: impl Fn(&Texts) -> BooleanBuffer + Shared) -> Result<Expr> {
        self.kernel(DataType::Boolean, move |rows| rows.result(mask::to_flags(&test(rows.values(0).as_texts()))))
    }

    /// A function of one double.
    pub fn maps_floats(self, map: impl Fn(f64) -> f64 + Shared) -> Result<Expr> {
        let ty = self.ty(0);
        self.kernel(ty, move |rows| {
            let values = rows.values(0);
            rows.result(Values::floats(simd!(simd::collect(values.as_floats().iter().map(|&float| map(float))))))
        })
    }
}

pub fn node(
    name: &'static str,
    baked: &str,
    traits: Traits,
    args: Vec<Expr>,
    ty: DataType,
    kernel: RowsKernel,
) -> Expr {
    let Traits { strict, fallible, volatile } = traits;
    if strict && args.iter().any(|arg| arg.as_literal().is_some_and(Scalar::is_null)) {
        return Expr::null(ty);
    }
    let named = move |cause: Error| match cause.kind() {
        ErrorKind::Value if name.starts_with(char::is_alphabetic) && name != "error" => {
            error!(Value, "{name}: {cause}")
        }
        _ => cause,
    };
    let kernel = Box::new(move |args: &[Vector], len| kernel(&Rows::new(args, len, strict)).map_err(named));
    let function = Function { name: format!("{name}{baked}"), kernel, strict, fallible, volatile };
    Expr::new(Op::Call(Arc::new(function)), args, ty).folded()
}

pub fn text_literal(text: &str) -> Expr {
    Expr::literal(Scalar::text(text), DataType::Text)
}

pub fn int_literal(value: i32) -> Expr {
    Expr::literal(Scalar::Int(value.into()), DataType::Integer)
}
