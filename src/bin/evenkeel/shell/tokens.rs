//! Cuts SQL that is still being typed into tokens. Invariant: together they are the whole text.

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{self, Location, Tokenizer, Whitespace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    QuotedName,
    Text,
    Number,
    Comment,
    Space,
    Symbol,
    /// All from a quote or comment that is not closed.
    Unfinished,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(self.text))
    }
}

pub fn tokens(sql: &str) -> Vec<Token<'_>> {
    let mut found = Vec::new();
    // A failure leaves the tokens before it.
    Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location_into_buf(&mut found).ok();
    let (mut tokens, mut letters, mut place) = (Vec::new(), sql.chars(), Location::new(1, 1));
    let mut start = 0;
    for token in found {
        while place < token.span.end
            && let Some(letter) = letters.next()
        {
            place = if letter == '\n' {
                Location::new(place.line + 1, 1)
            } else {
                Location::new(place.line, place.column + 1)
            };
        }
        let end = sql.len() - letters.as_str().len();
        tokens.push(Token { kind: kind_of(&token.token), text: &sql[start..end] });
        start = end;
    }
    tokens.extend((start < sql.len()).then(|| Token { kind: Kind::Unfinished, text: &sql[start..] }));
    tokens
}

fn kind_of(token: &tokenizer::Token) -> Kind {
    use tokenizer::Token::{DollarQuotedString, EscapedStringLiteral, Number, SingleQuotedString, Word};
    match token {
        Word(word) if word.quote_style.is_some() => Kind::QuotedName,
        Word(_) => Kind::Word,
        SingleQuotedString(_) | EscapedStringLiteral(_) | DollarQuotedString(_) => Kind::Text,
        Number(..) => Kind::Number,
        tokenizer::Token::Whitespace(Whitespace::Space | Whitespace::Newline | Whitespace::Tab) => Kind::Space,
        tokenizer::Token::Whitespace(_) => Kind::Comment,
        _ => Kind::Symbol,
    }
}
