//! The functions that SQL calls, and those that a script defines.

use itertools::Itertools;

use super::quote;
use super::token::{Kind, Token, significant};

/// A `CREATE TEMPORARY MACRO` or `CREATE TEMPORARY FUNCTION`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    /// A macro's parameters and expression. What a function does, only its Java class knows.
    pub body: Option<String>,
}

impl Function {
    pub fn defined_by(statement: &str) -> Option<Function> {
        let (create, temporary, kind, name) = significant(statement).next_tuple()?;
        (create.is("create") && temporary.is("temporary") && kind.is_any(&["macro", "function"])).then(|| Function {
            name: quote::bare(name.text),
            body: kind.is("macro").then(|| statement[name.span.end..].to_owned()),
        })
    }
}

/// Every name before a bracket, in lower case and with its database if it has one. Keywords such as `in` are among them.
pub fn calls(sql: &str) -> Vec<String> {
    let tokens: Vec<Token> = significant(sql).collect();
    let call = |bracket: usize| match &tokens[..bracket] {
        [.., database, dot, name] if dot.is(".") => {
            Some(format!("{}.{}", quote::bare(database.text), quote::bare(name.text)))
        }
        [.., name] => matches!(name.kind, Kind::Word | Kind::QuotedName).then(|| quote::bare(name.text)),
        [] => None,
    };
    tokens.iter().positions(|token| token.is("(")).filter_map(call).collect()
}
