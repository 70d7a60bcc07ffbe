//! Spark's hints, written `SELECT /*+ BROADCAST(t), REPARTITION(8, k) */ ...`.
//!
//! A hint never changes a result, so one that is not understood is dropped, and the profile says why.

use std::sync::Arc;

use sqlparser::ast::{self, Ident};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::binder::Binder;
use super::dialect::Grammar;
use super::names::{parts, same};
use crate::error::{Result, suggestion};
use crate::expr::{Expr, grouping_key};
use crate::plan::{JoinHint, Plan, PlanRef, RepartitionKind, Side};

/// Strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strategy {
    Broadcast,
    Merge,
    ShuffleHash,
}

#[derive(Clone, Copy)]
enum Kind {
    Join(Strategy),
    Partitioning(RepartitionKind),
}

const KINDS: &[(&str, Kind)] = &[
    ("BROADCAST", Kind::Join(Strategy::Broadcast)),
    ("BROADCASTJOIN", Kind::Join(Strategy::Broadcast)),
    ("MAPJOIN", Kind::Join(Strategy::Broadcast)),
    ("MERGE", Kind::Join(Strategy::Merge)),
    ("SHUFFLE_MERGE", Kind::Join(Strategy::Merge)),
    ("MERGEJOIN", Kind::Join(Strategy::Merge)),
    ("SHUFFLE_HASH", Kind::Join(Strategy::ShuffleHash)),
    ("REPARTITION", Kind::Partitioning(RepartitionKind::Repartition)),
    ("REBALANCE", Kind::Partitioning(RepartitionKind::Rebalance)),
    ("COALESCE", Kind::Partitioning(RepartitionKind::Coalesce)),
];

const MAX_PARTITIONS: usize = 1 << 16;

/// The hints of one SELECT that have not been applied yet.
#[derive(Default)]
pub struct Hints {
    joins: Vec<(Strategy, String)>,
    partitioning: Option<(RepartitionKind, Hint)>,
}

struct Hint {
    name: String,
    count: Option<usize>,
    /// Tables or columns, each perhaps qualified.
    targets: Vec<Vec<Ident>>,
}

fn read(text: &str) -> std::result::Result<Vec<Hint>, ParserError> {
    let mut parser = Parser::new(&Grammar).try_with_sql(text)?;
    let mut hints = Vec::new();
    while parser.peek_token_ref().token != Token::EOF {
        let mut hint = Hint { name: parser.parse_identifier()?.value, count: None, targets: Vec::new() };
        if parser.consume_token(&Token::LParen) {
            if matches!(parser.peek_token_ref().token, Token::Number(..)) {
                hint.count = Some(parser.parse_literal_uint()? as usize);
                _ = parser.consume_token(&Token::Comma);
            }
            let names = parser.parse_comma_separated0(|parser| parser.parse_object_name(false), Token::RParen)?;
            hint.targets = names.iter().map(|name| parts(name).into_iter().cloned().collect()).collect();
            parser.expect_token(&Token::RParen)?;
        }
        _ = parser.consume_token(&Token::Comma);
        hints.push(hint);
    }
    Ok(hints)
}

impl Hints {
    /// The strongest hint that names a side of a join. Of two alike, the one for the right side wins.
    pub fn for_join(&mut self, left: &[String], right: &[String]) -> Option<JoinHint> {
        let mut asked = Vec::new();
        for (side, names) in [(Side::Right, right), (Side::Left, left)] {
            let own = self.joins.extract_if(.., |(_, table)| names.iter().any(|name| same(name, table)));
            asked.extend(own.map(|(strategy, _)| (strategy, side)));
        }
        asked.into_iter().min_by_key(|(strategy, _)| *strategy).map(|(strategy, side)| match strategy {
            Strategy::Broadcast => JoinHint::Broadcast(side),
            Strategy::Merge => JoinHint::Merge,
            Strategy::ShuffleHash => JoinHint::ShuffleHash(side),
        })
    }
}

impl Binder<'_> {
    fn drop_hint(&self, reason: String) {
        self.planner.context.decide("hint_dropped", reason);
    }

    pub fn hints(&self, comments: &[ast::OptimizerHint]) -> Hints {
        let mut hints = Hints::default();
        for comment in comments.iter().filter(|comment| comment.prefix.is_empty()) {
            match read(&comment.text) {
                Ok(read) => read.into_iter().for_each(|hint| self.add_hint(hint, &mut hints)),
                Err(_) => self.drop_hint(format!("\"{}\" is not a list of hints", comment.text.trim())),
            }
        }
        hints
    }

    fn add_hint(&self, hint: Hint, hints: &mut Hints) {
        let name = &hint.name;
        match KINDS.iter().find(|(known, _)| same(known, name)).map(|(_, kind)| *kind) {
            None => self.drop_hint(format!(
                "there is no hint {name}{}",
                suggestion(name, KINDS.iter().map(|(known, _)| *known))
            )),
            Some(Kind::Join(strategy)) => {
                hints
                    .joins
                    .extend(hint.targets.iter().filter_map(|table| Some((strategy, table.last()?.value.clone()))));
            }
            Some(_) if hint.count.is_some_and(|count| !(1..=MAX_PARTITIONS).contains(&count)) => {
                self.drop_hint(format!("{name} takes a count from 1 to {MAX_PARTITIONS}"));
            }
            Some(Kind::Partitioning(RepartitionKind::Coalesce)) if hint.count.is_none() || !hint.targets.is_empty() => {
                self.drop_hint(format!("{name} takes a count and nothing else"));
            }
            Some(_) if hints.partitioning.is_some() => {
                self.drop_hint(format!("{name} follows another partitioning hint"))
            }
            Some(Kind::Partitioning(kind)) => hints.partitioning = Some((kind, hint)),
        }
    }

    pub fn hinted_keys(&mut self, hints: &Hints) -> Result<Vec<Expr>> {
        let columns = hints.partitioning.iter().flat_map(|(_, hint)| &hint.targets);
        columns
            .map(|names| self.after_grouping(|binder| Ok(grouping_key(binder.resolve(&Vec::from_iter(names))?.0))))
            .collect()
    }

    /// Applies the partitioning hint, which is the last to be applied.
    pub fn repartitioned(&self, input: PlanRef, hints: Hints, keys: Vec<Expr>) -> PlanRef {
        for (_, table) in hints.joins {
            self.drop_hint(format!("no join of this SELECT has \"{table}\" as a side"));
        }
        match hints.partitioning {
            Some((kind, hint)) => Arc::new(Plan::Repartition { input, kind, keys, partitions: hint.count }),
            None => input,
        }
    }
}
