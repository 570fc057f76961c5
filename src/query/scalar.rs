//! An expression whose names are resolved and whose type is known.

use std::rc::Rc;

use super::algebra::Select;
use super::{ColumnId, Determinism, RelationId};
use crate::syntax::ast::{Direction, Frame};
use crate::syntax::token::squeeze;
use crate::syntax::types::Type;
use crate::syntax::{Span, quote};
use crate::text::is_among;

#[derive(Debug, Clone, Default)]
pub struct Scalar<'a> {
    pub op: Op<'a>,
    /// In the order in which they are written.
    pub args: Vec<Scalar<'a>>,
    pub data_type: Type,
    /// The type that further arithmetic starts from, where the optimizer shows a narrower one.
    pub(super) wide_type: Option<Type>,
    pub nullable: bool,
    pub determinism: Determinism,
    /// As a sort key.
    pub direction: Direction,
    /// Its place in `text`, which is the statement, a view's definition or a rewrite's template.
    pub span: Span,
    pub(super) text: &'a str,
    /// Its place in the text of the expression around it, if it was put there.
    pub(super) slot: Option<Span>,
    /// In the algebra, the SELECT of a subquery and its place in `text`.
    pub(super) subquery: Option<(Span, Rc<Select<'a>>)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Op<'a> {
    /// With the name by which it is read here.
    Column(ColumnId, String),
    /// A field of its argument, which is a struct.
    Field(String),
    /// A string, or a DATE or TIMESTAMP literal.
    Text(&'a str),
    Number(&'a str),
    Null,
    /// In the algebra, a literal that a variable stands for, as that is written. Tomorrow it may have another value.
    Parameter(String),
    /// By its lower-case spelling: `and`, `=`, `not in`, `between`, `is not null`, `case`, `[]`.
    Operator(&'a str),
    Function(&'a str),
    Aggregate {
        function: &'a str,
        distinct: bool,
    },
    /// The arguments are the function's own, then the keys of PARTITION BY, then those of ORDER BY.
    Window {
        function: &'a str,
        partition_keys: usize,
        order_keys: usize,
        frame: Option<Frame>,
        distinct: bool,
        skips_nulls: bool,
    },
    /// It converts its argument to the scalar's own type.
    Cast,
    /// Around one argument, or a tuple.
    Brackets,
    /// A column of a subquery, or an item's alias or position, replaced by the expression that computes it.
    Inlined,
    /// `in`, `not in`, `exists` or `scalar`. The tested value is the argument.
    Subquery(&'static str, RelationId),
    /// A `*`, with the alias before it.
    Star(Option<&'a str>),
    /// A name that we could not resolve.
    #[default]
    Opaque,
}

impl<'a> Scalar<'a> {
    pub fn operator(&self) -> Option<&'a str> {
        if let Op::Operator(operator) = self.op { Some(operator) } else { None }
    }

    /// The name of the function, aggregate or window function that it calls.
    pub fn function(&self) -> Option<&'a str> {
        match self.op {
            Op::Function(function) | Op::Aggregate { function, .. } | Op::Window { function, .. } => Some(function),
            _ => None,
        }
    }

    /// The column that it is, if it is no more than that.
    pub fn column(&self) -> Option<ColumnId> {
        if let Op::Column(id, _) = self.unwrapped().op { Some(id) } else { None }
    }

    /// The name of the column or field that it is. A select item without an alias goes by it.
    pub fn name(&self) -> Option<&str> {
        match &self.unwrapped().op {
            Op::Column(_, name) | Op::Field(name) => Some(name),
            _ => None,
        }
    }

    /// The last step of the path that it reads from JSON, which says more than the column's name.
    pub fn json_field(&self) -> Option<&'a str> {
        let call = self.walk().find(|own| own.function() == Some("get_json_object"))?;
        let field = call.args.get(1)?.literal()?.rsplit('.').next()?;
        field.starts_with(|c: char| c.is_ascii_alphabetic()).then_some(field)
    }

    /// The value of a string or number literal.
    pub fn literal(&self) -> Option<&'a str> {
        if let Op::Text(value) | Op::Number(value) = self.op { Some(value) } else { None }
    }

    /// The value of a string literal that a name could hold.
    pub fn word(&self) -> Option<&'a str> {
        self.literal().filter(|text| text.starts_with(|c: char| c.is_ascii_alphabetic()))
    }

    /// Whether it is a whole number, written out or given by a variable.
    pub fn is_whole_number(&self) -> bool {
        matches!(self.unwrapped().op, Op::Number(_) | Op::Parameter(_)) && self.data_type.is_integer()
    }

    /// The expression without the brackets around it.
    pub fn unwrapped(&self) -> &Scalar<'a> {
        match (&self.op, self.args.as_slice()) {
            (Op::Brackets | Op::Inlined, [inner]) => inner.unwrapped(),
            _ => self,
        }
    }

    /// The operands of nested `and` or `or`, or else the expression itself.
    pub fn split(&self, operator: &str) -> Vec<&Scalar<'a>> {
        match self.unwrapped() {
            inner if inner.operator() == Some(operator) => {
                inner.args.iter().flat_map(|arg| arg.split(operator)).collect()
            }
            _ => vec![self],
        }
    }

    /// This expression and all within it, in the order written. Subqueries are not entered.
    pub fn walk(&self) -> impl Iterator<Item = &Scalar<'a>> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let scalar = pending.pop()?;
            pending.extend(scalar.args.iter().rev());
            Some(scalar)
        })
    }

    /// Each reading of a column within it.
    pub fn columns(&self) -> impl Iterator<Item = &Scalar<'a>> {
        self.walk().filter(|inner| matches!(inner.op, Op::Column(..)))
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self.op, Op::Aggregate { .. })
    }

    /// Whether it is `count(DISTINCT a)` or its like.
    pub fn is_distinct(&self) -> bool {
        matches!(self.op, Op::Aggregate { distinct: true, .. })
    }

    /// Whether it is an aggregate that gives the same however often each row occurs.
    pub fn ignores_repeats(&self) -> bool {
        self.is_distinct() || matches!(self.op, Op::Aggregate { function: "min" | "max" | "collect_set", .. })
    }

    /// The function's own arguments, the keys of PARTITION BY and those of ORDER BY, if it is a window function.
    pub fn window_parts(&self) -> Option<[&[Scalar<'a>]; 3]> {
        let Op::Window { partition_keys, order_keys, .. } = self.op else { return None };
        let (rest, order) = self.args.split_at(self.args.len() - order_keys);
        let (own, partition) = rest.split_at(rest.len() - partition_keys);
        Some([own, partition, order])
    }

    pub fn frame(&self) -> Option<Frame> {
        if let Op::Window { frame, .. } = self.op { frame } else { None }
    }

    /// Whether it is a name that we could not resolve. GROUPING__ID is no column, but follows from its group.
    pub fn is_unresolved(&self) -> bool {
        self.op == Op::Opaque && !self.text().eq_ignore_ascii_case("grouping__id")
    }

    /// Whether it gives one of its arguments.
    pub fn is_choice(&self) -> bool {
        matches!(self.op, Op::Operator("case") | Op::Function("if" | "coalesce" | "nvl" | "nullif"))
    }

    pub fn is_window(&self) -> bool {
        matches!(self.op, Op::Window { .. })
    }

    pub fn has_variable(&self) -> bool {
        self.walk().any(|inner| matches!(inner.op, Op::Parameter(_)))
    }

    pub fn has_subquery(&self) -> bool {
        self.walk().any(|inner| matches!(inner.op, Op::Subquery(..)))
    }

    /// Whether its value follows from one input row alone.
    pub fn is_row_local(&self) -> bool {
        let needs_more = |inner: &Scalar| {
            matches!(inner.op, Op::Aggregate { .. } | Op::Window { .. } | Op::Subquery(..) | Op::Star(_) | Op::Opaque)
        };
        self.determinism != Determinism::Random && !self.walk().any(needs_more)
    }

    /// Whether it has one value for the whole query.
    pub fn is_constant(&self) -> bool {
        self.is_row_local() && self.columns().next().is_none()
    }

    /// Whether two expressions compute the same, however their names are qualified and their words are spaced.
    pub fn is_same_as(&self, other: &Scalar) -> bool {
        let (ours, theirs) = (self.unwrapped(), other.unwrapped());
        let same_args =
            || ours.args.len() == theirs.args.len() && ours.args.iter().zip(&theirs.args).all(|(a, b)| a.is_same_as(b));
        match (&ours.op, &theirs.op) {
            (Op::Column(ours, _), Op::Column(theirs, _)) => ours == theirs,
            (Op::Opaque, _) => false,
            (Op::Subquery(..), _) if ours.subquery.is_some() => ours.op == theirs.op || ours.is_equivalent_to(theirs),
            // The tree leaves out some words of a call, such as the unit of `extract` or an interval.
            _ => ours.op == theirs.op && same_args() && ours.own_words() == theirs.own_words(),
        }
    }

    /// Like `is_same_as`, but `a = b` is also `b = a`.
    pub fn is_equivalent_to(&self, other: &Scalar) -> bool {
        self.fingerprint().is_some_and(|ours| Some(ours) == other.fingerprint())
    }

    /// Equal for equivalent expressions. `None` if a name in it is not resolved.
    pub fn fingerprint(&self) -> Option<String> {
        self.spelling(&|id| Some(format!("{id:?}")))
    }

    /// A text that is equal for expressions that compute the same, with each column as `column` spells it.
    pub fn spelling(&self, column: &dyn Fn(ColumnId) -> Option<String>) -> Option<String> {
        let scalar = self.unwrapped();
        let mut args: Vec<String> = scalar.args.iter().map(|arg| arg.spelling(column)).collect::<Option<_>>()?;
        let own = match (&scalar.op, &scalar.subquery) {
            (Op::Column(id, _), _) => return column(*id),
            (Op::Opaque, _) => return None,
            (Op::Operator(symmetric @ ("=" | "<>" | "<=>" | "and" | "or")), _) => {
                args.sort();
                (*symmetric).to_owned()
            }
            (Op::Subquery(kind, _), Some((_, select))) => format!("{kind} {}", select.fingerprint(column)?),
            (Op::Parameter(written), _) => written.clone(),
            _ => scalar.own_words(),
        };
        Some(format!("{own}[{}]", args.join(", ")))
    }

    /// Its text without that of its arguments.
    fn own_words(&self) -> String {
        crate::syntax::token::spelled(&self.filled(&|_, _| " ? ".to_owned()))
    }

    /// Whether a predicate is known never to hold for a row whose columns are all NULL.
    pub fn rejects_null(&self) -> bool {
        self.rejects_null_in(&|_| true)
    }

    /// Whether a predicate is known never to hold for a row in which some columns are NULL.
    pub fn rejects_null_in(&self, is_null: &impl Fn(ColumnId) -> bool) -> bool {
        let predicate = self.unwrapped();
        match predicate.operator() {
            Some("and") => predicate.args.iter().any(|arg| arg.rejects_null_in(is_null)),
            Some("or") => predicate.args.iter().all(|arg| arg.rejects_null_in(is_null)),
            Some("is not null" | "is true" | "is false" | "in" | "not in" | "between" | "not between") => {
                predicate.args[0].passes_null(is_null)
            }
            _ => predicate.passes_null(is_null),
        }
    }

    /// Whether its value is known to be NULL when some columns are.
    pub fn passes_null(&self, is_null: &impl Fn(ColumnId) -> bool) -> bool {
        const STRICT_OPERATORS: &str = "= <> < <= > >= + - * / % || not like rlike";
        const STRICT_FUNCTIONS: &str = "to_date date year month day substr substring upper lower trim length abs \
            date_add date_sub datediff date_format round concat";
        let is_strict = match self.op {
            Op::Column(id, _) => return is_null(id),
            Op::Brackets | Op::Inlined => self.args.len() == 1,
            Op::Cast | Op::Field(_) | Op::Operator("not like" | "not rlike") => true,
            // `> ALL (…)` holds for any value if its subquery is empty.
            Op::Operator(_) if self.args.iter().any(|arg| arg.function() == Some("all")) => false,
            Op::Operator(operator) => is_among(STRICT_OPERATORS, operator),
            Op::Function(function) => is_among(STRICT_FUNCTIONS, function),
            _ => false,
        };
        is_strict && self.args.iter().any(|arg| arg.passes_null(is_null))
    }

    /// Its text in the statement or view, with comments blanked and variables replaced.
    pub fn text(&self) -> &'a str {
        self.span.of(self.text)
    }

    /// The expression on one line, over bare column names.
    pub fn sql(&self) -> String {
        squeeze(&self.unqualified())
    }

    /// The expression on one line, with each column as `column` spells it.
    pub fn sql_with(&self, column: &dyn Fn(ColumnId, &str) -> Option<String>) -> Option<String> {
        let is_whole = std::cell::Cell::new(true);
        let sql = match &self.op {
            Op::Column(id, name) => column(*id, name)?,
            Op::Opaque | Op::Inlined => return None,
            _ => self.printed(&|arg| arg.sql_with(column).unwrap_or_else(|| (is_whole.set(false), String::new()).1)),
        };
        is_whole.get().then(|| squeeze(&sql))
    }

    fn unqualified(&self) -> String {
        match (&self.op, self.args.as_slice()) {
            (Op::Column(_, name), _) => quote::name(name),
            (Op::Inlined, [value]) if value.literal().is_some() => value.unqualified(),
            (Op::Inlined, [value]) => format!("({})", value.unqualified()),
            _ => self.printed(&Scalar::unqualified),
        }
    }

    fn printed(&self, argument: &dyn Fn(&Scalar<'a>) -> String) -> String {
        self.filled(&|position, arg| match self.brackets(position) {
            true => format!("({})", argument(arg)),
            false => argument(arg),
        })
    }

    fn filled(&self, argument: &dyn Fn(usize, &Scalar<'a>) -> String) -> String {
        let (mut printed, mut copied) = (String::new(), self.span.start);
        // The keys of a named window are written elsewhere.
        for (position, arg) in self.args.iter().enumerate().filter(|(_, arg)| self.span.contains(arg.place())) {
            printed += Span::new(copied, arg.place().start).of(self.text);
            printed += &argument(position, arg);
            copied = arg.place().end;
        }
        printed + Span::new(copied, self.span.end).of(self.text)
    }

    /// Where it stands in the text of the expression around it.
    pub(super) fn place(&self) -> Span {
        self.slot.unwrap_or(self.span)
    }

    /// Whether an argument that was put in needs brackets to stay one.
    pub(super) fn brackets(&self, position: usize) -> bool {
        let arg = &self.args[position];
        let is_enclosed = match self.op {
            Op::Operator("in" | "not in" | "[]") => position > 0,
            Op::Operator("case") => true,
            Op::Operator(_) | Op::Field(_) | Op::Subquery(..) => false,
            _ => true,
        };
        if is_enclosed || arg.slot.is_none() {
            return false;
        }
        let outer = if self.operator() == Some("^") { Binding::Sign } else { self.binding().min(Binding::Sign) };
        let inner = arg.binding();
        let chains = matches!(outer, Binding::Or | Binding::And)
            || (position == 0 && matches!(outer, Binding::Sum | Binding::Product));
        let follows_sign = inner == Binding::Sign && position > 0 && outer == Binding::Sum;
        // Nobody should have to know that AND comes before OR.
        inner < outer || follows_sign || (inner == outer && !chains) || (inner, outer) == (Binding::And, Binding::Or)
    }

    pub(super) fn binding(&self) -> Binding {
        match (&self.op, self.args.as_slice()) {
            (Op::Inlined, [value]) => value.binding(),
            (Op::Operator("or"), _) => Binding::Or,
            (Op::Operator("and"), _) => Binding::And,
            (Op::Operator("not"), _) => Binding::Not,
            (Op::Operator("case" | "[]"), _) => Binding::Term,
            (Op::Operator("interval"), _) | (Op::Operator("+" | "-" | "~"), [_]) => Binding::Sign,
            (Op::Operator("|" | "&" | "||" | "^"), _) => Binding::Bits,
            (Op::Operator("+" | "-"), _) => Binding::Sum,
            (Op::Operator("*" | "/" | "%" | "div"), _) => Binding::Product,
            (Op::Operator(_) | Op::Subquery("in" | "not in", _), _) => Binding::Comparison,
            _ => Binding::Term,
        }
    }

    /// The two sides of a comparison, and its operator.
    pub fn comparison(&self) -> Option<(&Scalar<'a>, &'a str, &Scalar<'a>)> {
        let scalar = self.unwrapped();
        let is_quantified = |side: &Scalar| matches!(side.function(), Some("all" | "any" | "some"));
        match (scalar.operator()?, scalar.args.as_slice()) {
            (operator @ ("=" | "<>" | "<" | "<=" | ">" | ">="), [left, right]) if !is_quantified(right) => {
                Some((left, operator, right))
            }
            _ => None,
        }
    }

    /// A comparison as it is written, and with its sides exchanged. BETWEEN gives those of both its bounds.
    pub fn both_ways(&self) -> Vec<(&Scalar<'a>, &'a str, &Scalar<'a>)> {
        let written = match (self.unwrapped().operator(), self.unwrapped().args.as_slice()) {
            (Some("between"), [value, low, high]) => vec![(value, ">=", low), (value, "<=", high)],
            _ => Vec::from_iter(self.comparison()),
        };
        let both = |(left, operator, right)| [(left, operator, right), (right, mirrored(operator), left)];
        written.into_iter().flat_map(both).collect()
    }

    /// The sides of an equality, both ways round.
    pub fn equated(&self) -> impl Iterator<Item = (&Scalar<'a>, &Scalar<'a>)> {
        let equalities = self.both_ways().into_iter().filter(|(_, operator, _)| *operator == "=");
        equalities.map(|(left, _, right)| (left, right))
    }

    /// Whether Hive compares it with another as both are, so that equal values are the same value.
    pub fn compares_exactly_with(&self, other: &Scalar) -> bool {
        self.data_type.compares_exactly_with(&other.data_type)
    }

    /// The same in joins and groups alike. 0.0 and -0.0 are equal in some places of Hive, and not in others.
    pub fn is_exact_key_with(&self, other: &Scalar) -> bool {
        self.compares_exactly_with(other) && !self.data_type.is_floating() && !self.data_type.is_complex()
    }
}

/// How tightly an operator holds its operands, from the loosest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Or,
    And,
    Not,
    Comparison,
    Bits,
    Sum,
    Product,
    Sign,
    Term,
}

/// The comparison that holds with its sides exchanged.
pub fn mirrored(operator: &str) -> &str {
    match operator {
        "<" => ">",
        "<=" => ">=",
        ">" => "<",
        ">=" => "<=",
        symmetric => symmetric,
    }
}
