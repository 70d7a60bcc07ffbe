//! The grammar: the parser's DuckDB dialect, with hints and with DuckDB's operator precedence.

use std::any::TypeId;

use sqlparser::ast::{Expr, TypedString};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

#[derive(Debug)]
pub struct Grammar;

const OTHER_OPERATOR: u8 = 25;
const PRODUCT: u8 = 40;
const POWER: u8 = 41;

/// Whether the bracket that comes next holds `(query) UNION ...`, `(query) LIMIT ...` or the like.
fn continues_query(parser: &Parser) -> bool {
    use Keyword::*;
    let ahead = (parser.index()..).map(|at| &parser.token_at(at).token).take_while(|token| **token != Token::EOF);
    let mut inside = ahead.filter(|token| !matches!(token, Token::Whitespace(_))).skip(1);
    let is_one_of = |token: Option<&Token>, words: &[Keyword]| matches!(token, Some(Token::Word(word)) if words.contains(&word.keyword));
    let mut depth = inside.clone().take_while(|token| **token == Token::LParen).count();
    if depth == 0 || !is_one_of(inside.nth(depth), &[SELECT, WITH, FROM, VALUES]) {
        return false;
    }
    while depth > 0 {
        match inside.next() {
            Some(Token::LParen) => depth += 1,
            Some(Token::RParen) => depth -= 1,
            Some(_) => {}
            None => return false,
        }
    }
    is_one_of(inside.next(), &[UNION, INTERSECT, EXCEPT, ORDER, LIMIT, OFFSET, FETCH])
}

/// `name 'text'`, which the parser reads only for the types that it knows.
fn typed_literal(parser: &mut Parser) -> Result<Expr, ParserError> {
    let (data_type, value) = (parser.parse_data_type()?, parser.parse_value()?);
    Ok(Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false }))
}

macro_rules! enable {
    ($($feature:ident)*) => {
        $(fn $feature(&self) -> bool { true })*
    };
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_part(letter)
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        letter == '"'
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        explicit
    }

    fn supports_string_literal_table_alias(&self, explicit: bool) -> bool {
        explicit
    }

    /// POSITIONAL is kept from being an alias, which would turn such a join into another.
    fn is_table_alias(&self, word: &Keyword, parser: &mut Parser) -> bool {
        let positional = parser.get_current_token().to_string().eq_ignore_ascii_case("positional");
        !positional && (matches!(word, Keyword::VIEW | Keyword::FORMAT) || !RESERVED_FOR_TABLE_ALIAS.contains(word))
    }

    fn is_column_alias(&self, word: &Keyword, _: &mut Parser) -> bool {
        matches!(word, Keyword::VIEW | Keyword::EXCLUDE | Keyword::VALUES) || !RESERVED_FOR_COLUMN_ALIAS.contains(word)
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        false
    }

    /// Without this, a fault inside one of these would be reported as if the word were a column's name.
    fn is_reserved_for_identifier(&self, word: Keyword) -> bool {
        matches!(word, Keyword::CASE | Keyword::CAST | Keyword::TRY_CAST | Keyword::EXISTS | Keyword::NOT)
    }

    /// A subquery may start with FROM, VALUES or a query in brackets. A word that starts a clause is never a column, so a
    /// missing operand is reported where it is missing.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        use Keyword::*;
        let next = parser.peek_token_ref();
        let starts_query = |token: &Token| matches!(token, Token::Word(word) if matches!(word.keyword, FROM | VALUES));
        if next.token == Token::LParen && (starts_query(&parser.peek_nth_token_ref(1).token) || continues_query(parser))
        {
            let query = parser.maybe_parse(|parser| {
                parser.advance_token();
                parser.parse_query().and_then(|query| parser.expect_token(&Token::RParen).map(|_| query))
            });
            return query.transpose().map(|query| query.map(Expr::Subquery));
        }
        let Token::Word(word) = &next.token else { return None };
        if matches!(word.keyword, NoKeyword | LONG)
            && matches!(parser.peek_nth_token_ref(1).token, Token::SingleQuotedString(_))
        {
            return Some(typed_literal(parser));
        }
        let ends_operand =
            matches!(word.keyword, FROM | WHERE | GROUP | HAVING | ORDER | LIMIT | UNION | AS | AND | OR | THEN | ELSE);
        ends_operand.then(|| parser.expected_ref("an expression", next))
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        Some(Ok(match parser.peek_token_ref().token {
            Mul | Div | DuckIntDiv | Mod => PRODUCT,
            Caret => POWER,
            CustomBinaryOperator(_) => self.prec_value(Precedence::Between),
            StringConcat | Tilde | TildeAsterisk | ExclamationMarkTilde | ExclamationMarkTildeAsterisk => {
                OTHER_OPERATOR
            }
            Colon | CaretAt | Overlap | Sharp | ExclamationMark => 0,
            _ => return None,
        }))
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::AtTz => POWER + 1,
            // With products given their own level above, this is left as the level of a leading sign.
            Precedence::MulDivModOp => POWER + 2,
            Precedence::Ampersand | Precedence::Caret | Precedence::Pipe | Precedence::PgOther => OTHER_OPERATOR,
            Precedence::Between | Precedence::Like => DuckDbDialect.prec_value(Precedence::Eq) + 1,
            other => DuckDbDialect.prec_value(other),
        }
    }

    enable! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax
        supports_aggregate_order_by_with_empty_args supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim supports_comment_optimizer_hint
        supports_cte_materialization supports_dictionary_syntax supports_filter_during_aggregation
        supports_from_first_select supports_group_by_expr supports_group_by_with_modifier
        supports_in_empty_list supports_lambda_keyword_syntax supports_map_typedef_with_parentheses
        supports_named_fn_args_with_assignment_operator supports_nested_comments supports_notnull_operator
        supports_numeric_literal_underscores supports_order_by_all supports_parens_around_table_factor
        supports_select_wildcard_except supports_select_wildcard_exclude supports_select_wildcard_rename
        supports_select_wildcard_replace supports_string_escape_constant supports_tilde_like_match_operator
        supports_trailing_commas supports_values_as_table_factor supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}
