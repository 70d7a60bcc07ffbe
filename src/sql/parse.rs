//! Turns text into syntax trees. Queries are `sqlparser`'s; the statements around them are read here, so that a clause
//! which the engine would not honour is a syntax error.

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::dialect::Grammar;
use super::limits::{MAX_DEPTH, MAX_STATEMENT_BYTES, too_deep, with_stack};
use super::statement::{OnExisting, Statement};
use super::text::{offset, point_at, statement_end};
use super::tokens::{subqueries, tokenize};
use crate::error::{Error, Result, error, suggestion};

/// One statement, which can be bound any number of times.
#[derive(Debug)]
pub struct Parsed {
    pub text: String,
    pub(super) syntax: Syntax,
    parameters: usize,
    /// Bounds the depth of the tree: a chain of operators is as deep as it is long.
    tokens: usize,
}

#[derive(Debug)]
pub(super) enum Syntax {
    Query(Box<ast::Query>),
    Explain {
        analyze: bool,
        json: bool,
        statement: Box<Syntax>,
    },
    CreateView {
        head: Create,
        query: Box<ast::Query>,
        sql: String,
    },
    CreateTableAs {
        head: Create,
        query: Box<ast::Query>,
    },
    CreateTable {
        head: Create,
        columns: Vec<ast::ColumnDef>,
    },
    /// No query stands for DEFAULT VALUES.
    Insert {
        table: ObjectName,
        columns: Vec<Ident>,
        by_name: bool,
        query: Option<Box<ast::Query>>,
    },
    Drop {
        view: bool,
        if_exists: bool,
        names: Vec<ObjectName>,
    },
    Describe(Subject),
    Summarize(Subject),
    ShowTables,
    /// A table or a setting.
    Show(ObjectName),
    Analyze(Option<ObjectName>),
    Copy {
        subject: Subject,
        columns: Vec<Ident>,
        path: String,
        options: Vec<(String, Vec<String>)>,
    },
    /// A statement that names nothing in the catalog.
    Bound(Statement),
}

#[derive(Debug)]
pub(super) struct Create {
    pub name: ObjectName,
    pub temporary: bool,
    pub on_existing: OnExisting,
    pub aliases: Vec<Ident>,
}

/// The rows that a statement is about.
#[derive(Debug)]
pub(super) enum Subject {
    Table(ObjectName),
    Query(Box<ast::Query>),
}

impl Parsed {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How many values it takes for its `?` or `$1`.
    pub fn parameters(&self) -> usize {
        self.parameters
    }
}

impl Drop for Parsed {
    fn drop(&mut self) {
        with_stack(self.tokens, || self.syntax = Syntax::ShowTables);
    }
}

/// Parses every statement of `text`. The last needs no `;`.
pub fn parse(text: &str) -> Result<Vec<Parsed>> {
    let mut rest = text.trim_start_matches('\u{feff}');
    let mut statements = Vec::new();
    while !rest.is_empty() {
        let (first, others) = rest.split_at(statement_end(rest).unwrap_or(rest.len()));
        statements.extend(parse_one(first.strip_suffix(';').unwrap_or(first).trim())?);
        rest = others;
    }
    Ok(statements)
}

fn parse_one(text: &str) -> Result<Option<Parsed>> {
    if text.len() > MAX_STATEMENT_BYTES {
        return Err(error!(Sql, "the statement is longer than the limit of {} MiB", MAX_STATEMENT_BYTES >> 20));
    }
    let (tokens, parameters) = tokenize(text)?;
    if tokens.iter().all(|token| matches!(token.token, Token::Whitespace(_))) {
        return Ok(None);
    }
    let count = tokens.len();
    let mut reader = Reader::new(tokens, text);
    let syntax = with_stack(count, || reader.whole_statement().map_err(|fault| reader.explain_fault(fault)))?;
    Ok(Some(Parsed { text: text.into(), syntax, parameters, tokens: count }))
}

type Read<T> = std::result::Result<T, ParserError>;

const FIRST_WORDS: [&str; 15] = [
    "SELECT",
    "WITH",
    "FROM",
    "VALUES",
    "EXPLAIN",
    "CREATE",
    "INSERT",
    "DROP",
    "SET",
    "RESET",
    "SHOW",
    "DESCRIBE",
    "SUMMARIZE",
    "ANALYZE",
    "COPY",
];

struct Reader<'a> {
    parser: Parser<'a>,
    text: &'a str,
}

fn refuse<T>(message: &str, place: Location) -> Read<T> {
    Err(ParserError::ParserError(format!("{message}{place}")))
}

impl<'a> Reader<'a> {
    fn new(tokens: Vec<TokenWithSpan>, text: &'a str) -> Self {
        Self {
            parser: Parser::new(&Grammar).with_recursion_limit(2 * MAX_DEPTH).with_tokens_with_locations(tokens),
            text,
        }
    }

    /// When a subquery fails, the parser tries it as something else and reports only that. So the subqueries up to
    /// and around the reported place are parsed again alone, to find the true fault.
    fn explain_fault(self, fault: ParserError) -> Error {
        let Some((message, place)) = self.placed(fault) else { return too_deep() };
        let (text, tokens) = (self.text, self.parser.into_tokens());
        let own_fault = |tokens: &[TokenWithSpan]| {
            let mut reader = Reader::new(tokens.to_vec(), text);
            reader.parser.parse_query().err().and_then(|fault| reader.placed(fault))
        };
        let starts_by = |limit| subqueries(&tokens).filter(move |tokens| tokens[0].span.start <= limit);
        let reach = starts_by(place).filter_map(|tokens| Some(tokens.last()?.span.start)).max();
        let inner = reach.and_then(|reach| starts_by(reach).find_map(own_fault));
        let (message, place) = inner.unwrap_or((message, place));
        let message = message.replace("Expected:", "expected").replace("found: EOF", "found the end");
        point_at(error!(Sql, "syntax error: {}", message.replace("found:", "found")), text, place)
    }

    /// The parser gives the place only as the end of its message. `None` if the fault is that of too much nesting.
    fn placed(&self, fault: ParserError) -> Option<(String, Location)> {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = fault else { return None };
        let placed = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message.to_owned(), Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let unplaced = if message.ends_with("EOF") { Location::empty() } else { self.place() };
        Some(placed.unwrap_or((message, unplaced)))
    }

    fn place(&self) -> Location {
        self.parser.peek_token_ref().span.start
    }

    fn expected<T>(&self, what: &str) -> Read<T> {
        self.parser.expected_ref(what, self.parser.peek_token_ref())
    }

    fn at_end(&self) -> bool {
        self.parser.peek_token_ref().token == Token::EOF
    }

    fn whole_statement(&mut self) -> Read<Syntax> {
        let syntax = if self.parser.parse_keyword(K::EXPLAIN) { self.explain()? } else { self.statement()? };
        if self.at_end() { Ok(syntax) } else { self.expected("the end of the statement") }
    }

    fn at_query(&self) -> bool {
        match &self.parser.peek_token_ref().token {
            Token::Word(word) => matches!(word.keyword, K::SELECT | K::WITH | K::FROM | K::VALUES),
            token => *token == Token::LParen,
        }
    }

    fn statement(&mut self) -> Read<Syntax> {
        if self.at_query() {
            return Ok(Syntax::Query(self.parser.parse_query()?));
        }
        let first = self.parser.next_token();
        match first.to_string().to_uppercase().as_str() {
            "CREATE" => self.create(),
            "INSERT" => self.insert(),
            "DROP" => self.drop_entries(),
            "SET" => self.set().map(Syntax::Bound),
            "RESET" => Ok(Syntax::Bound(Statement::Reset { name: self.setting_name()? })),
            "SHOW" => self.show(),
            "DESCRIBE" | "DESC" => self.subject().map(Syntax::Describe),
            "SUMMARIZE" => self.subject().map(Syntax::Summarize),
            "ANALYZE" => self.analyze(),
            "COPY" => self.copy(),
            word @ ("UPDATE" | "DELETE" | "MERGE" | "ALTER" | "TRUNCATE" | "BEGIN" | "COMMIT" | "ROLLBACK"
            | "PIVOT" | "UNPIVOT" | "PRAGMA" | "ATTACH" | "PREPARE" | "EXECUTE") => {
                refuse(&format!("{word} statements are not supported"), first.span.start)
            }
            word => {
                refuse(&format!("no statement starts with {first}{}", suggestion(word, FIRST_WORDS)), first.span.start)
            }
        }
    }

    fn explain(&mut self) -> Read<Syntax> {
        let (mut analyze, mut json) = (self.parser.parse_keyword(K::ANALYZE), false);
        let second = &self.parser.peek_nth_token_ref(1).token;
        if matches!(second, Token::Word(word) if matches!(word.keyword, K::ANALYZE | K::FORMAT))
            && self.parser.peek_token_ref().token == Token::LParen
        {
            let place = self.place();
            for (name, words) in self.options()? {
                match (name.as_str(), words.concat().to_lowercase().as_str()) {
                    ("analyze", on @ ("" | "true" | "false")) => analyze = on != "false",
                    ("format", format @ ("json" | "text")) => json = format == "json",
                    _ => return refuse("EXPLAIN takes the options ANALYZE, FORMAT TEXT and FORMAT JSON", place),
                }
            }
        }
        Ok(Syntax::Explain { analyze, json, statement: Box::new(self.statement()?) })
    }

    /// Whether a view, not a table, is meant.
    fn view_or_table(&mut self) -> Read<bool> {
        Ok(self.parser.expect_one_of_keywords(&[K::TABLE, K::VIEW])? == K::VIEW)
    }

    /// A list of names in brackets, if one comes next.
    fn names(&mut self) -> Read<Vec<Ident>> {
        let names = self.parser.maybe_parse(|parser| {
            parser.expect_token(&Token::LParen)?;
            let names = parser.parse_comma_separated(Parser::parse_identifier)?;
            parser.expect_token(&Token::RParen).map(|_| names)
        });
        Ok(names?.unwrap_or_default())
    }

    fn create(&mut self) -> Read<Syntax> {
        let replace = self.parser.parse_keywords(&[K::OR, K::REPLACE]);
        let temporary = self.parser.parse_one_of_keywords(&[K::TEMP, K::TEMPORARY]).is_some();
        let view = self.view_or_table()?;
        let on_existing = match replace {
            true => OnExisting::Replace,
            false if self.parser.parse_keywords(&[K::IF, K::NOT, K::EXISTS]) => OnExisting::Keep,
            false => OnExisting::Fail,
        };
        let head =
            Create { name: self.parser.parse_object_name(false)?, temporary, on_existing, aliases: self.names()? };
        if !view && head.aliases.is_empty() && self.parser.peek_token_ref().token == Token::LParen {
            let place = self.place();
            let (columns, constraints) = self.parser.parse_columns()?;
            return match constraints.first() {
                Some(constraint) => refuse(&format!("{constraint} is not supported: it would not be enforced"), place),
                None if columns.is_empty() => refuse("a table needs at least one column", place),
                None => Ok(Syntax::CreateTable { head, columns }),
            };
        }
        self.parser.expect_keyword_is(K::AS)?;
        let start = offset(self.text, self.place());
        let query = self.parser.parse_query()?;
        Ok(match view {
            true => Syntax::CreateView { head, query, sql: self.text[start..].into() },
            false => Syntax::CreateTableAs { head, query },
        })
    }

    fn insert(&mut self) -> Read<Syntax> {
        self.parser.expect_keyword_is(K::INTO)?;
        let table = self.parser.parse_object_name(false)?;
        let by_name = self.parser.parse_keywords(&[K::BY, K::NAME]);
        _ = self.parser.parse_keywords(&[K::BY, K::POSITION]);
        let columns = if by_name { Vec::new() } else { self.names()? };
        let defaults = self.parser.parse_keywords(&[K::DEFAULT, K::VALUES]);
        let query = if defaults { None } else { Some(self.parser.parse_query()?) };
        Ok(Syntax::Insert { table, columns, by_name, query })
    }

    fn drop_entries(&mut self) -> Read<Syntax> {
        let view = self.view_or_table()?;
        let if_exists = self.parser.parse_keywords(&[K::IF, K::EXISTS]);
        let names = self.parser.parse_comma_separated(|parser| parser.parse_object_name(false))?;
        Ok(Syntax::Drop { view, if_exists, names })
    }

    fn setting_name(&mut self) -> Read<String> {
        _ = self.parser.parse_keyword(K::SESSION);
        if self.parser.parse_keywords(&[K::TIME, K::ZONE]) {
            return Ok("timezone".into());
        }
        Ok(super::names::dotted(&self.parser.parse_object_name(false)?))
    }

    /// A value with no quotes, such as `16MB` or `/var/tmp`, is taken as it is written.
    fn set(&mut self) -> Read<Statement> {
        if self.at_end() {
            return Ok(Statement::ShowAll);
        }
        let name = self.setting_name()?;
        if self.at_end() {
            return Ok(Statement::ShowSetting { name });
        }
        _ = self.parser.consume_token(&Token::Eq) || self.parser.parse_keyword(K::TO);
        if self.parser.parse_keyword(K::DEFAULT) {
            return Ok(Statement::Reset { name });
        }
        let value = match self.parser.peek_token().token {
            Token::EOF => return self.expected("a value"),
            Token::SingleQuotedString(_) => self.parser.parse_literal_string()?,
            Token::Word(word) if word.quote_style.is_some() => self.parser.parse_identifier()?.value,
            _ => {
                let (start, mut end) = (self.place(), self.place());
                while !self.at_end() {
                    end = self.parser.next_token().span.end;
                }
                self.text[offset(self.text, start)..offset(self.text, end)].into()
            }
        };
        Ok(Statement::Set { name, value })
    }

    fn show(&mut self) -> Read<Syntax> {
        Ok(if self.parser.parse_keyword(K::TABLES) || self.parser.parse_keywords(&[K::ALL, K::TABLES]) {
            Syntax::ShowTables
        } else if self.parser.parse_keyword(K::ALL) {
            Syntax::Bound(Statement::ShowAll)
        } else {
            Syntax::Show(self.parser.parse_object_name(false)?)
        })
    }

    fn subject(&mut self) -> Read<Subject> {
        if self.at_query() {
            return self.parser.parse_query().map(Subject::Query);
        }
        _ = self.parser.parse_keyword(K::TABLE);
        self.parser.parse_object_name(false).map(Subject::Table)
    }

    /// Spark's clauses are accepted; statistics are gathered for every column whichever they name.
    fn analyze(&mut self) -> Read<Syntax> {
        _ = self.parser.parse_one_of_keywords(&[K::TABLE, K::TABLES]);
        let unnamed = self.at_end() || self.parser.peek_keyword(K::COMPUTE);
        let table = if unnamed { None } else { Some(self.parser.parse_object_name(false)?) };
        if self.parser.parse_keywords(&[K::COMPUTE, K::STATISTICS]) {
            _ = self.parser.parse_keyword(K::NOSCAN) || self.parser.parse_keywords(&[K::FOR, K::ALL, K::COLUMNS]);
            if self.parser.parse_keywords(&[K::FOR, K::COLUMNS]) {
                self.parser.parse_comma_separated(Parser::parse_identifier)?;
            }
        }
        Ok(Syntax::Analyze(table))
    }

    fn copy(&mut self) -> Read<Syntax> {
        let (subject, columns) = (self.subject()?, self.names()?);
        if self.parser.peek_keyword(K::FROM) {
            return refuse("COPY FROM is not supported; write INSERT INTO table FROM 'file'", self.place());
        }
        self.parser.expect_keyword_is(K::TO)?;
        if !matches!(self.parser.peek_token_ref().token, Token::SingleQuotedString(_)) {
            return self.expected("a path in single quotes");
        }
        let path = self.parser.parse_literal_string()?;
        _ = self.parser.parse_keyword(K::WITH);
        let options = if self.at_end() { Vec::new() } else { self.options()? };
        Ok(Syntax::Copy { subject, columns, path, options })
    }

    /// `(name, name word, name (word, word))`.
    fn options(&mut self) -> Read<Vec<(String, Vec<String>)>> {
        self.parser.expect_token(&Token::LParen)?;
        let mut options = Vec::new();
        loop {
            let name = self.parser.parse_identifier()?.value.to_lowercase();
            _ = self.parser.consume_token(&Token::Eq);
            let mut words = Vec::new();
            if self.parser.consume_token(&Token::LParen) || self.parser.consume_token(&Token::LBracket) {
                words.push(self.option_word()?);
                while self.parser.consume_token(&Token::Comma) {
                    words.push(self.option_word()?);
                }
                if !self.parser.consume_token(&Token::RBracket) {
                    self.parser.expect_token(&Token::RParen)?;
                }
            } else if !matches!(self.parser.peek_token_ref().token, Token::Comma | Token::RParen) {
                words.push(self.option_word()?);
            }
            options.push((name, words));
            if !self.parser.consume_token(&Token::Comma) {
                return self.parser.expect_token(&Token::RParen).map(|_| options);
            }
        }
    }

    fn option_word(&mut self) -> Read<String> {
        let mut word = String::new();
        loop {
            word += &match self.parser.peek_token().token {
                Token::Comma | Token::RParen | Token::RBracket | Token::EOF => return Ok(word),
                Token::SingleQuotedString(text) => text,
                Token::Word(name) => name.value,
                other => other.to_string(),
            };
            self.parser.advance_token();
        }
    }
}
