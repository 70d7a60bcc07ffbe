//! Splits a statement into tokens, and respells the few forms that the parser does not know as ones that it does.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::dialect::Grammar;
use super::limits::{MAX_DEPTH, too_deep};
use super::names::same;
use super::text::point_at;
use crate::error::{Result, error};

const DESCRIPTIONS: [&str; 2] = ["describe", "summarize"];

/// The tokens of `text`, and how many parameters it takes.
pub fn tokenize(text: &str) -> Result<(Vec<TokenWithSpan>, usize)> {
    let mut tokens = Tokenizer::new(&Grammar, text)
        .tokenize_with_location()
        .map_err(|fault| point_at(error!(Sql, "syntax error: {}", fault.message), text, fault.location))?;
    check_brackets(&tokens)?;
    join_power_signs(&mut tokens);
    tokens.iter_mut().for_each(|token| simplify(&mut token.token));
    let parameters = number_parameters(&mut tokens, text)?;
    move_null_treatments(&mut tokens);
    let tokens = with_bracketed_ranges(with_short_forms(tokens));
    Ok((with_select_lists(with_descriptions_as_calls(tokens)), parameters))
}

/// Respells `f(x IGNORE NULLS) OVER` as `f(x) IGNORE NULLS OVER`. If `x` is a call, the parser would give the words to it.
fn move_null_treatments(tokens: &mut [TokenWithSpan]) {
    for end in 0..tokens.len() {
        if !is_word(&tokens[end].token, &["over"]) {
            continue;
        }
        let mut before = (0..end).rev().filter(|&at| !matches!(tokens[at].token, Token::Whitespace(_)));
        if let [Some(bracket), Some(nulls), Some(verb)] = [(); 3].map(|()| before.next())
            && tokens[bracket].token == Token::RParen
            && is_word(&tokens[nulls].token, &["nulls"])
            && is_word(&tokens[verb].token, &["ignore", "respect"])
        {
            tokens[verb..=bracket].rotate_right(1);
        }
    }
}

/// Doubles the brackets in `= ANY (...)` and its like, where the parser knows only queries that start with SELECT or WITH.
fn with_bracketed_ranges(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Token::*;
    let (mut respelled, mut doubled) = (Vec::with_capacity(tokens.len()), Vec::new());
    let (mut after_comparison, mut after_quantifier) = (false, false);
    for next in tokens {
        doubled.extend((next.token == LParen).then_some(after_quantifier));
        if (next.token == LParen && after_quantifier) || (next.token == RParen && doubled.pop() == Some(true)) {
            respelled.push(next.clone());
        }
        if !matches!(next.token, Whitespace(_)) {
            after_quantifier = after_comparison && is_word(&next.token, &["any", "all", "some"]);
            after_comparison = matches!(next.token, Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq);
        }
        respelled.push(next);
    }
    respelled
}

/// Makes ordinary names of the keywords of other dialects, and an ordinary text of one with escapes.
fn simplify(token: &mut Token) {
    use Keyword::*;
    const FOREIGN_WORDS: &[Keyword] = &[
        CLUSTER, CONNECT, DISTRIBUTE, DIV, GLOB, GLOBAL, MATCH, MEMBER, MINUS, OPEN, OPERATOR, OUTPUT, PREWHERE,
        SAMPLE, SETTINGS, SORT, START, TOP, XOR,
    ];
    match token {
        Token::Word(word) if FOREIGN_WORDS.contains(&word.keyword) => word.keyword = NoKeyword,
        Token::EscapedStringLiteral(value) => *token = Token::SingleQuotedString(std::mem::take(value)),
        _ => {}
    }
}

fn is_word(token: &Token, words: &[&str]) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && words.iter().any(|own| same(own, &word.value)))
}

/// Spells out `ISNULL` and `FILTER (condition)`. `IN` without brackets becomes an operator of its own, since the parser
/// would read it as a list of one.
fn with_short_forms(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is_visible = |token: &&TokenWithSpan| !matches!(token.token, Token::Whitespace(_));
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    // For each open bracket, whether it is that of `position` and still lacks its IN.
    let mut awaits_in = Vec::new();
    let mut rest = tokens.into_iter();
    while let Some(next) = rest.next() {
        let before =
            |skipped| respelled.iter().rev().filter(is_visible).nth(skipped).map_or(&Token::EOF, |at| &at.token);
        let after = || rest.as_slice().iter().find(is_visible).map_or(&Token::EOF, |at| &at.token);
        let is_operator =
            |word| is_word(&next.token, &[word]) && *before(0) != Token::Period && !is_word(before(0), &["as"]);
        let spelling = match &next.token {
            Token::LParen => {
                awaits_in.push(is_word(before(0), &["position"]));
                let is_filter = is_word(before(0), &["filter"]) && *before(1) == Token::RParen;
                (is_filter && !is_word(after(), &["where"])).then(|| vec![Token::LParen, Token::make_keyword("WHERE")])
            }
            Token::RParen => {
                awaits_in.pop();
                None
            }
            _ if is_operator("isnull") && *after() != Token::LParen => {
                Some(["IS", "NULL"].map(Token::make_keyword).into())
            }
            _ if is_operator("in")
                && !awaits_in.last_mut().is_some_and(std::mem::take)
                && *after() != Token::LParen =>
            {
                let negated = is_word(before(0), &["not"]);
                if negated {
                    respelled.truncate(respelled.iter().rposition(|token| is_visible(&token)).unwrap_or(0));
                }
                Some(vec![Token::CustomBinaryOperator(if negated { "NOT IN" } else { "IN" }.into())])
            }
            _ => None,
        };
        match spelling {
            Some(spelling) => respelled.extend(spelling.into_iter().map(|token| TokenWithSpan::new(token, next.span))),
            None => respelled.push(next),
        }
    }
    respelled
}

/// The tokens of each subquery with its brackets, the inner before the outer.
pub fn subqueries(tokens: &[TokenWithSpan]) -> impl Iterator<Item = &[TokenWithSpan]> {
    let mut open = Vec::new();
    let inside = move |(at, next): (usize, &TokenWithSpan)| {
        open.extend((next.token == Token::LParen).then_some(at));
        (next.token == Token::RParen).then(|| open.pop()).flatten().map(|start| &tokens[start..=at])
    };
    tokens.iter().enumerate().filter_map(inside).filter(|inside| {
        let first = inside[1..].iter().map(|next| &next.token).find(|token| !matches!(token, Token::Whitespace(_)));
        matches!(first, Some(Token::Word(word)) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH))
    })
}

/// Adds the `SELECT *` that the parser needs between a leading FROM and the clauses after it.
fn with_select_lists(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::*;
    // For each open bracket, SELECT if its present query has had one, else FROM if it has had that.
    let (mut seen, mut outer) = (None, Vec::new());
    let (mut respelled, mut previous) = (Vec::with_capacity(tokens.len()), Token::EOF);
    for next in tokens {
        match &next.token {
            Token::LParen => outer.push(seen.take()),
            Token::RParen => seen = outer.pop().flatten(),
            Token::Word(word) if previous != Token::Period => match (word.keyword, seen) {
                (SELECT, _) | (FROM, None) => seen = Some(word.keyword),
                (UNION | INTERSECT | EXCEPT, _) if previous != Token::Mul => seen = None,
                (GROUP, _) if is_word(&previous, &["within"]) => {}
                (WHERE | GROUP | HAVING | QUALIFY | WINDOW, Some(FROM)) => {
                    respelled.extend(
                        [Token::make_keyword("SELECT"), Token::Mul].map(|token| TokenWithSpan::new(token, next.span)),
                    );
                    seen = Some(SELECT);
                }
                _ => {}
            },
            _ => {}
        }
        match next.token {
            Token::Whitespace(_) => {}
            Token::Period | Token::Mul => previous = next.token.clone(),
            _ if is_word(&next.token, &["within"]) => previous = next.token.clone(),
            _ => previous = Token::EOF,
        }
        respelled.push(next);
    }
    respelled
}

fn check_brackets(tokens: &[TokenWithSpan]) -> Result<()> {
    let deeper = |depth: usize, token: &TokenWithSpan| match token.token {
        Token::LParen | Token::LBracket | Token::LBrace => (depth < MAX_DEPTH).then_some(depth + 1),
        Token::RParen | Token::RBracket | Token::RBrace => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    tokens.iter().try_fold(0, deeper).map(drop).ok_or_else(too_deep)
}

/// `**` is another spelling of `^`.
fn join_power_signs(tokens: &mut Vec<TokenWithSpan>) {
    tokens.dedup_by(|next, first| {
        let power = first.token == Token::Mul && next.token == Token::Mul;
        if power {
            first.token = Token::Caret;
        }
        power
    });
}

/// Respells each `?` as `$n`, and gives the highest number.
fn number_parameters(tokens: &mut [TokenWithSpan], text: &str) -> Result<usize> {
    let mut highest = 0usize;
    for token in tokens {
        let number = match &token.token {
            Token::Question => Some(highest.saturating_add(1)),
            Token::Placeholder(name) if name == "?" => Some(highest.saturating_add(1)),
            Token::Placeholder(name) => name[1..].parse().ok().filter(|&number| number > 0),
            _ => continue,
        };
        let unnamed = || point_at(error!(Sql, "a parameter is written ? or $1, $2 and so on"), text, token.span.start);
        let number = number.ok_or_else(unnamed)?;
        token.token = Token::Placeholder(format!("${number}"));
        highest = highest.max(number);
    }
    Ok(highest)
}

/// Respells `(DESCRIBE subject)` as `(FROM describe((FROM subject)))`, and SUMMARIZE likewise.
fn with_descriptions_as_calls(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().skip(1).any(|token| is_word(&token.token, &DESCRIPTIONS)) {
        return tokens;
    }
    let is_visible = |token: &&Token| !matches!(token, Token::Whitespace(_));
    let mut respelled: Vec<TokenWithSpan> = Vec::new();
    // For each open bracket, how many more have been opened inside it.
    let mut added = Vec::new();
    for (at, TokenWithSpan { token, span }) in tokens.iter().enumerate() {
        let before = || tokens[..at].iter().rev().map(|token| &token.token).find(is_visible);
        let after = || tokens[at + 1..].iter().map(|token| &token.token).find(is_visible);
        let mut spelling = vec![token.clone()];
        match token {
            Token::LParen => added.push(0),
            Token::RParen => spelling.extend(vec![Token::RParen; added.pop().unwrap_or(0)]),
            _ if is_word(token, &DESCRIPTIONS) && before() == Some(&Token::LParen) => {
                if let Some(subject @ (Token::Word(_) | Token::SingleQuotedString(_))) = after() {
                    spelling = vec![Token::make_keyword("FROM"), token.clone(), Token::LParen, Token::LParen];
                    spelling.extend(
                        (!is_word(subject, &["select", "with", "from", "values"])).then(|| Token::make_keyword("FROM")),
                    );
                    added.last_mut().into_iter().for_each(|count| *count = 2);
                }
            }
            _ => {}
        }
        respelled.extend(spelling.into_iter().map(|token| TokenWithSpan::new(token, *span)));
    }
    respelled
}
