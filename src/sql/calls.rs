//! Binds calls by name: tells scalar functions from aggregates, window functions and `unnest`, and finds the query
//! that an aggregate belongs to.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, NullTreatment};

use super::aggregate_functions::{AggregateRequest, aggregate_names, bind_aggregate};
use super::binder::{Binder, text, unsupported};
use super::names::{parts, unqualified, without_brackets};
use super::scope::{Binding, Scope};
use super::steps::{Allowed, Step};
use super::window::window_function_names;
use crate::error::{Error, Result, error, suggestion};
use crate::expr::{self, AggregateCall, Expr, SortKey};
use crate::plan::Column;
use crate::vector::DataType;

/// A call, with what the grammar scatters gathered.
pub struct Call<'a> {
    pub name: String,
    pub args: Vec<Argument<'a>>,
    pub distinct: bool,
    pub order: &'a [ast::OrderByExpr],
    pub within_group: bool,
    pub filter: Option<&'a ast::Expr>,
    pub ignore_nulls: bool,
}

pub struct Argument<'a> {
    pub name: Option<&'a str>,
    pub value: &'a ast::Expr,
}

pub fn argument(arg: &FunctionArg) -> Result<Argument<'_>> {
    match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(Argument { name: None, value }),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
            Ok(Argument { name: Some(&name.value), value })
        }
        _ => Err(error!(Sql, "{arg} cannot be an argument here")),
    }
}

impl<'a> Call<'a> {
    pub fn new(function: &'a ast::Function) -> Result<Self> {
        let mut call = Self {
            name: parts(&function.name).last().map(|name| name.value.to_lowercase()).unwrap_or_default(),
            args: Vec::new(),
            distinct: false,
            order: &function.within_group,
            within_group: !function.within_group.is_empty(),
            filter: function.filter.as_deref(),
            ignore_nulls: function.null_treatment == Some(NullTreatment::IgnoreNulls),
        };
        let list = match &function.args {
            FunctionArguments::None => return Ok(call),
            FunctionArguments::Subquery(_) => return Err(error!(Sql, "a subquery needs brackets of its own")),
            FunctionArguments::List(list) => list,
        };
        call.distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        let star = matches!(list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        if !(star && call.name == "count" && !call.distinct) {
            call.args = list.args.iter().map(argument).collect::<Result<_>>()?;
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) if !call.within_group => call.order = order,
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                    call.ignore_nulls = *nulls == NullTreatment::IgnoreNulls
                }
                other => return Err(unsupported(format_args!("{other} in a call"))),
            }
        }
        Ok(call)
    }

    pub fn is_aggregate(&self) -> bool {
        aggregate_names().any(|name| name == self.name)
    }

    /// Refuses what only an aggregate may have.
    pub fn check_plain(&self) -> Result<()> {
        if self.distinct || self.filter.is_some() || !self.order.is_empty() {
            return Err(error!(Sql, "{} is not an aggregate, so it takes no DISTINCT, FILTER or ORDER BY", self.name));
        }
        Ok(())
    }
}

/// The scalar functions that the binder itself spells out.
const OWN_FUNCTIONS: [&str; 6] = ["date", "struct_pack", "row", "unnest", "grouping", "grouping_id"];

/// Every name that an expression can call; some more than once.
pub fn built_in_functions() -> impl Iterator<Item = &'static str> {
    expr::function_names()
        .chain(expr::LAMBDA_FUNCTIONS)
        .chain(expr::REDUCE_FUNCTIONS)
        .chain(aggregate_names())
        .chain(window_function_names())
        .chain(OWN_FUNCTIONS)
}

pub fn no_such_function(name: &str) -> Error {
    error!(Sql, "there is no function \"{name}\"{}", suggestion(name, built_in_functions()))
}

fn item_type(function: &str, list: &Expr) -> Result<DataType> {
    match &list.ty {
        DataType::List(item) => Ok(DataType::clone(item)),
        DataType::Null => Ok(DataType::Null),
        other => Err(error!(Sql, "{function} needs a list here, not {other}")),
    }
}

pub fn sort_key(value: Expr, options: &ast::OrderByOptions) -> SortKey {
    let descending = matches!(options.sort, Some(ast::OrderBySort::Desc));
    SortKey { expr: expr::grouping_key(value), descending, nulls_first: options.nulls_first.unwrap_or(false) }
}

impl<'a> Binder<'a> {
    pub fn function(&mut self, function: &'a ast::Function) -> Result<Expr> {
        if let FunctionArguments::Subquery(query) = &function.args
            && unqualified(&function.name).eq_ignore_ascii_case("array")
        {
            return self.list_subquery(query);
        }
        if let [receiver @ .., _] = &parts(&function.name)[..]
            && unqualified(&function.name).contains('.')
            && !receiver.is_empty()
        {
            let (receiver, _) = self.resolve(receiver)?;
            return self.method(receiver, function);
        }
        let call = Call::new(function)?;
        match &function.over {
            Some(over) => self.window_call(&call, over),
            None if call.ignore_nulls => Err(error!(Sql, "IGNORE NULLS needs OVER")),
            None if call.is_aggregate() => self.aggregate(&call),
            None => self.scalar(&call, Vec::new()),
        }
    }

    /// `receiver.function(...)`.
    pub fn method(&mut self, receiver: Expr, function: &'a ast::Function) -> Result<Expr> {
        let call = Call::new(function)?;
        if function.over.is_some() || call.is_aggregate() {
            return Err(error!(Sql, "write {}(value), not value.{0}()", call.name));
        }
        self.scalar(&call, vec![receiver])
    }

    pub fn positional_args(&mut self, call: &Call<'a>) -> Result<Vec<Expr>> {
        if let Some(name) = call.args.iter().find_map(|arg| arg.name) {
            return Err(error!(Sql, "{} has no argument named \"{name}\"", call.name));
        }
        self.exprs(call.args.iter().map(|arg| arg.value))
    }

    fn scalar(&mut self, call: &Call<'a>, mut args: Vec<Expr>) -> Result<Expr> {
        let name = call.name.as_str();
        if window_function_names().any(|known| known == name) {
            return Err(error!(Sql, "{name} is a window function and needs OVER"));
        }
        let reduces = expr::REDUCE_FUNCTIONS.contains(&name);
        let takes_lambda = reduces || expr::LAMBDA_FUNCTIONS.contains(&name);
        let registered = self.catalog.function(name);
        let own = takes_lambda || registered.is_some() || OWN_FUNCTIONS.contains(&name);
        if !own && !expr::function_names().any(|known| known == name) {
            return Err(no_such_function(name));
        }
        call.check_plain()?;
        if name == "struct_pack" && args.is_empty() {
            return self.struct_pack(&call.args);
        }
        if takes_lambda {
            return if reduces { self.reduce_call(call, args) } else { self.lambda_call(call, args) };
        }
        if let ("to_json", [], [Argument { name: None, value }]) = (name, &args[..], &call.args[..]) {
            return self.as_json(value);
        }
        args.extend(self.positional_args(call)?);
        match name {
            "date" => match <[Expr; 1]>::try_from(args) {
                Ok([value]) => self.cast(value, &DataType::Date),
                Err(args) => Err(error!(Sql, "date takes one argument, not {}", args.len())),
            },
            "row" => Self::row(args),
            "unnest" => self.unnest(args),
            "grouping" | "grouping_id" => self.grouping(args),
            _ if let Some(function) = registered => function.bind(args, self.settings),
            _ => self.call(name, args),
        }
    }

    fn lambda_call(&mut self, call: &Call<'a>, mut args: Vec<Expr>) -> Result<Expr> {
        let misused = || error!(Sql, "{} takes a list and a lambda, as in {0}(list, lambda x: x > 0)", call.name);
        let [before @ .., Argument { value: ast::Expr::Lambda(lambda), .. }] = &call.args[..] else {
            return Err(misused());
        };
        args.extend(self.exprs(before.iter().map(|arg| arg.value))?);
        let ([list], 1..=2) = (&args[..], lambda.params.len()) else { return Err(misused()) };
        let item = item_type(&call.name, list)?;
        let list = self.cast(list.clone(), &DataType::List(item.clone().into()))?;
        let (parameters, body) = self.lambda(lambda, [item, DataType::BigInt])?;
        expr::bind_lambda(&call.name, list, parameters, body, self.settings)
    }

    fn reduce_call(&mut self, call: &Call<'a>, mut args: Vec<Expr>) -> Result<Expr> {
        let misused =
            || error!(Sql, "write {}(list, lambda total, x: total + x), or add a value to start from", call.name);
        let Some((before, [Argument { value: ast::Expr::Lambda(lambda), .. }, after @ ..])) =
            call.args.split_at_checked(usize::from(args.is_empty()))
        else {
            return Err(misused());
        };
        args.extend(self.exprs(before.iter().chain(after).map(|arg| arg.value))?);
        let (1..=2, 2..=3) = (args.len(), lambda.params.len()) else { return Err(misused()) };
        let mut item = item_type(&call.name, &args[0])?;
        let first = args.get(1).map_or(item.clone(), |start| start.ty.clone());
        let (mut parameters, mut body) = self.lambda(lambda, [first.clone(), item.clone(), DataType::BigInt])?;
        // The total has one type, which holds the first value and what the lambda makes of it.
        let total =
            expr::unify(vec![Expr::column(parameters[0], first.clone()), body.clone()], self.settings)?.remove(0).ty;
        match args.get_mut(1) {
            Some(start) => *start = self.cast(start.clone(), &total)?,
            None => item = total.clone(),
        }
        if total != first {
            (parameters, body) = self.lambda(lambda, [total.clone(), item.clone(), DataType::BigInt])?;
        }
        args[0] = self.cast(args[0].clone(), &DataType::List(item.into()))?;
        Ok(expr::bind_reduce(args, parameters, self.cast(body, &total)?))
    }

    /// The body of a lambda, and the columns as which it reads parameters of these types.
    fn lambda<const N: usize>(
        &mut self,
        lambda: &'a ast::LambdaFunction,
        types: [DataType; N],
    ) -> Result<([expr::ColumnId; N], Expr)> {
        let parameters = types.map(|ty| self.planner.column("parameter", ty));
        let names = lambda.params.iter().map(|parameter| parameter.name.value.as_str());
        let bindings = names.zip(&parameters).map(|(name, column)| Binding::new(name, column.expr())).collect();
        let (body, scope) = self.within(Scope::over(bindings), |binder| binder.expr(&lambda.body))?;
        if scope.steps.waiting().next().is_some() || !scope.aggregates.is_empty() || !scope.groupings.is_empty() {
            return Err(unsupported("a subquery, an aggregate or a window function in a lambda"));
        }
        Ok((parameters.map(|column| column.id), body))
    }

    fn struct_pack(&mut self, args: &[Argument<'a>]) -> Result<Expr> {
        let name = |arg: &Argument| match (arg.name, without_brackets(arg.value)) {
            (Some(name), _) => Ok(name.to_owned()),
            (None, ast::Expr::Identifier(name)) => Ok(name.value.clone()),
            (None, ast::Expr::CompoundIdentifier(names)) => Ok(names[names.len() - 1].value.clone()),
            _ => Err(error!(Sql, "each member of a struct needs a name, as in struct_pack(name := value)")),
        };
        expr::bind_struct(args.iter().map(name).collect::<Result<_>>()?, self.exprs(args.iter().map(|arg| arg.value))?)
    }

    pub fn unnest(&mut self, args: Vec<Expr>) -> Result<Expr> {
        let Ok([list]) = <[Expr; 1]>::try_from(args) else { return Err(error!(Sql, "unnest takes one list")) };
        let item = item_type("unnest", &list)?;
        let list = self.cast(list, &DataType::List(item.clone().into()))?;
        let earlier = self.scope().steps.waiting().find_map(|step| match step {
            Step::Unnest(column, other) if *other == list => Some(column.expr()),
            _ => None,
        });
        Ok(earlier
            .unwrap_or_else(|| self.step(self.planner.column("unnest", item), |column| Step::Unnest(column, list))))
    }

    /// The members of a struct, each with its name.
    pub fn members(&mut self, value: Expr) -> Result<Vec<(String, Expr)>> {
        let DataType::Struct(fields) = value.ty.clone() else {
            return Err(error!(Sql, "a value of type {} has no members", value.ty));
        };
        let value = self.pinned(value);
        let member = |name: &String| {
            let args = vec![self.copy(&value)?, text(name)];
            Ok((name.clone(), self.call("struct_extract", args)?))
        };
        fields.iter().map(|field| &field.name).map(member).collect()
    }

    fn grouping(&mut self, args: Vec<Expr>) -> Result<Expr> {
        if !(1..64).contains(&args.len()) {
            return Err(error!(Sql, "grouping takes 1 to 63 arguments"));
        }
        let column = self.planner.column("grouping", DataType::BigInt);
        let groupings = &mut self.scope().groupings;
        let earlier = groupings.iter().position(|(_, other)| *other == args);
        let at = earlier.unwrap_or_else(|| {
            groupings.push((column, args));
            groupings.len() - 1
        });
        Ok(groupings[at].0.expr())
    }

    pub fn sort_keys(&mut self, order: &'a [ast::OrderByExpr]) -> Result<Vec<SortKey>> {
        order.iter().map(|key| Ok(sort_key(self.expr(&key.expr)?, &key.options))).collect()
    }

    /// `f(args) WITHIN GROUP (ORDER BY x)` is asked for as `f(x, args ORDER BY x)`.
    pub fn aggregate_request(&mut self, call: &Call<'a>) -> Result<AggregateRequest> {
        let (mut args, order) = (self.positional_args(call)?, self.sort_keys(call.order)?);
        if call.within_group && !matches!(call.name.as_str(), "string_agg" | "listagg") {
            args.splice(0..0, order.iter().map(|key| key.expr.clone()));
        }
        let filter = call.filter.map(|filter| self.boolean(filter)).transpose()?.map(|filter| self.pinned(filter));
        let args = args.into_iter().map(|arg| self.pinned(arg)).collect();
        Ok(AggregateRequest { args, distinct: call.distinct, order, filter })
    }

    /// An aggregate belongs to the innermost query whose columns it reads.
    fn aggregate(&mut self, call: &Call<'a>) -> Result<Expr> {
        let was_inside = std::mem::replace(&mut self.scope().in_aggregate, true);
        let request = self.aggregate_request(call);
        self.scope().in_aggregate = was_inside;
        let request = request?;
        let inputs = || request.args.iter().chain(&request.filter).chain(request.order.iter().map(|key| &key.expr));
        inputs().try_for_each(|input| self.check_allowed(input, Allowed::Nothing, "an aggregate"))?;
        let reads: Vec<_> = inputs().flat_map(Expr::columns).collect();
        let owner = self.scopes.iter().rposition(|scope| reads.iter().any(|&id| scope.owns(id)));
        let owner = owner.unwrap_or(self.scopes.len() - 1);
        let mut aggregates = std::mem::take(&mut self.scopes[owner].aggregates);
        let value = bind_aggregate(&call.name, request, self.settings, &mut |part| {
            Ok(self.computed(&call.name, part, &mut aggregates))
        });
        self.scopes[owner].aggregates = aggregates;
        value
    }

    /// The result of `call`, which joins `aggregates` unless it is there already.
    pub fn computed(&self, name: &str, call: AggregateCall, aggregates: &mut Vec<(Column, AggregateCall)>) -> Expr {
        let at = aggregates.iter().position(|(_, earlier)| *earlier == call).unwrap_or_else(|| {
            aggregates.push((self.planner.column(name, call.ty.clone()), call));
            aggregates.len() - 1
        });
        aggregates[at].0.expr()
    }
}
