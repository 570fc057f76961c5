//! The tree of a query. Every span is exact, so that edits can rest on it. Names are lower case.

use super::Span;

/// A SELECT, or a statement that writes the rows of one or more.
#[derive(Debug, Clone)]
pub struct Tree {
    /// A WITH clause that stands before INSERT or FROM.
    pub with: Option<With>,
    pub branches: Vec<Branch>,
}

#[derive(Debug, Clone)]
pub struct Branch {
    pub target: Option<Target>,
    pub query: Query,
}

/// Where an INSERT or CREATE TABLE AS puts its rows.
#[derive(Debug, Clone, Default)]
pub struct Target {
    /// From INSERT or CREATE to the query.
    pub span: Span,
    pub is_directory: bool,
    /// Empty for a directory or a new table.
    pub table: Vec<String>,
    /// Partition columns that the statement gives a fixed value.
    pub static_partitions: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct With {
    pub span: Span,
    pub ctes: Vec<Cte>,
}

#[derive(Debug, Clone)]
pub struct Cte {
    pub name: String,
    pub columns: Vec<String>,
    pub query: Query,
}

#[derive(Debug, Clone)]
pub struct Query {
    pub span: Span,
    pub with: Option<With>,
    /// More than one under UNION, INTERSECT or EXCEPT.
    pub terms: Vec<Term>,
    /// Whether every set operator, if any, is UNION ALL.
    pub only_union_all: bool,
    pub order_by: Option<Clause>,
    /// DISTRIBUTE BY, SORT BY or CLUSTER BY.
    pub arranged: bool,
    pub limit: Option<Span>,
}

/// A keyword and its list, such as `ORDER BY a, b DESC`.
#[derive(Debug, Clone)]
pub struct Clause {
    pub span: Span,
    pub exprs: Vec<Expr>,
}

#[derive(Debug, Clone)]
pub enum Term {
    Select(Box<Select>),
    Nested(Box<Query>),
    Values,
}

#[derive(Debug, Clone)]
pub struct Select {
    /// From SELECT on; a FROM that comes first lies outside it.
    pub span: Span,
    pub distinct: bool,
    pub items: Vec<Item>,
    pub from: Option<From>,
    pub filter: Option<Expr>,
    pub group_by: Option<Clause>,
    /// ROLLUP, CUBE or GROUPING SETS.
    pub grouping_sets: bool,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    /// The columns that TRANSFORM or a table function makes, in place of the items.
    pub generated: Option<Vec<String>>,
}

#[derive(Debug, Clone)]
pub struct Item {
    pub span: Span,
    pub expr: Expr,
    pub alias: Option<String>,
}

#[derive(Debug, Clone)]
pub struct From {
    /// With the keyword.
    pub span: Span,
    pub sources: Vec<Source>,
}

#[derive(Debug, Clone)]
pub struct Source {
    /// From the join's keywords to the end of its condition.
    pub span: Span,
    /// The table or bracketed query, without its alias.
    pub relation_span: Span,
    pub relation: Relation,
    /// As given, or else the table's own name.
    pub alias: String,
    pub join: Join,
    pub on: Option<Expr>,
    pub using: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Relation {
    Table { name: Vec<String> },
    Derived { query: Box<Query>, columns: Vec<String> },
    LateralView { call: Expr, columns: Vec<String> },
}

/// How a source joins those before it. The first, a comma and CROSS JOIN are `Inner`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Join {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Debug, Clone)]
pub struct Expr {
    pub span: Span,
    pub kind: Kind,
    pub args: Vec<Expr>,
}

#[derive(Debug, Clone)]
pub enum Kind {
    /// Each part of `alias.column.field`, with its span.
    Name(Vec<(String, Span)>),
    Star(Option<String>),
    /// A string, or a DATE or TIMESTAMP literal.
    Text(String),
    Number(String),
    Null,
    /// By its lower-case spelling: `and`, `=`, `not in`, `between`, `is not null`, `case`, `[]`.
    /// `and` and `or` take any number of arguments.
    Operator(String),
    Call {
        name: String,
        distinct: bool,
        window: Option<Box<Window>>,
    },
    Cast(String),
    /// One argument, or a tuple.
    Brackets,
    /// `in`, `not in`, `exists`, or `scalar`; the tested value is the argument.
    Subquery(&'static str, Box<Query>),
}

#[derive(Debug, Clone, Default)]
pub struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<Expr>,
    /// Has a frame, or refers to a named window.
    pub qualified: bool,
}

const AGGREGATES: [&str; 30] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "collect_list",
    "collect_set",
    "variance",
    "var_pop",
    "var_samp",
    "std",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "covar_pop",
    "covar_samp",
    "corr",
    "percentile",
    "percentile_approx",
    "percentile_cont",
    "percentile_disc",
    "histogram_numeric",
    "ngrams",
    "context_ngrams",
    "approx_distinct",
    "every",
    "any",
    "some",
    "bool_and",
    "bool_or",
];
/// Functions that can give two answers for one row.
pub const RANDOM_FUNCTIONS: [&str; 7] =
    ["rand", "uuid", "reflect", "reflect2", "java_method", "surrogate_key", "shuffle"];

impl Expr {
    pub fn operator(&self) -> Option<&str> {
        match &self.kind {
            Kind::Operator(operator) => Some(operator),
            _ => None,
        }
    }

    pub fn function(&self) -> Option<&str> {
        match &self.kind {
            Kind::Call { name, .. } => Some(name),
            _ => None,
        }
    }

    /// The last part of a plain name.
    pub fn column(&self) -> Option<&str> {
        match &self.unwrapped().kind {
            Kind::Name(parts) => parts.last().map(|(name, _)| name.as_str()),
            _ => None,
        }
    }

    pub fn window(&self) -> Option<&Window> {
        match &self.kind {
            Kind::Call { window, .. } => window.as_deref(),
            _ => None,
        }
    }

    /// Without brackets around the whole.
    pub fn unwrapped(&self) -> &Expr {
        match (&self.kind, self.args.as_slice()) {
            (Kind::Brackets, [inner]) => inner.unwrapped(),
            _ => self,
        }
    }

    /// The operands of nested `and` or `or`; otherwise the expression itself.
    pub fn split(&self, operator: &str) -> Vec<&Expr> {
        match self.unwrapped() {
            inner if inner.operator() == Some(operator) => {
                inner.args.iter().flat_map(|arg| arg.split(operator)).collect()
            }
            _ => vec![self],
        }
    }

    /// This expression and all within it, in the order written. Subqueries are not entered.
    pub fn walk(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let expr = pending.pop()?;
            let window =
                expr.window().into_iter().flat_map(|window| window.partition_by.iter().chain(&window.order_by));
            pending.extend(expr.args.iter().chain(window).rev());
            Some(expr)
        })
    }

    pub fn is_aggregate(&self) -> bool {
        self.window().is_none()
            && self.function().is_some_and(|name| AGGREGATES.contains(&name) || name.starts_with("regr_"))
    }

    /// `count(DISTINCT a)` and its like.
    pub fn is_distinct(&self) -> bool {
        self.is_aggregate() && matches!(self.kind, Kind::Call { distinct: true, .. })
    }

    /// Whether its value follows from one input row alone.
    pub fn is_row_local(&self) -> bool {
        let random = |expr: &Expr| expr.function().is_some_and(|name| RANDOM_FUNCTIONS.contains(&name));
        !self.walk().any(|expr| {
            expr.is_aggregate()
                || expr.window().is_some()
                || random(expr)
                || matches!(expr.kind, Kind::Subquery(..) | Kind::Star(_))
        })
    }

    /// Whether it has one value for the whole query.
    pub fn is_constant(&self) -> bool {
        self.is_row_local() && !self.walk().any(|expr| matches!(expr.kind, Kind::Name(_)))
    }

    /// Whether a predicate is known never to hold for a row whose columns are all NULL.
    pub fn rejects_null(&self) -> bool {
        let expr = self.unwrapped();
        match expr.operator() {
            Some("and") => expr.args.iter().any(Expr::rejects_null),
            Some("or") => expr.args.iter().all(Expr::rejects_null),
            Some("is not null" | "is true" | "is false" | "in" | "not in" | "between" | "not between") => {
                expr.args[0].passes_null()
            }
            _ => expr.passes_null(),
        }
    }

    /// Whether its value is known to be NULL when its columns are.
    pub fn passes_null(&self) -> bool {
        const STRICT_OPERATORS: [&str; 17] = [
            "=",
            "<>",
            "<",
            "<=",
            ">",
            ">=",
            "+",
            "-",
            "*",
            "/",
            "%",
            "||",
            "not",
            "like",
            "not like",
            "rlike",
            "not rlike",
        ];
        const STRICT_FUNCTIONS: [&str; 18] = [
            "to_date",
            "date",
            "year",
            "month",
            "day",
            "substr",
            "substring",
            "upper",
            "lower",
            "trim",
            "length",
            "abs",
            "date_add",
            "date_sub",
            "datediff",
            "date_format",
            "round",
            "concat",
        ];
        let strict = match &self.kind {
            Kind::Name(_) => return true,
            Kind::Brackets => self.args.len() == 1,
            Kind::Cast(_) => true,
            Kind::Operator(operator) => STRICT_OPERATORS.contains(&operator.as_str()),
            Kind::Call { name, .. } => STRICT_FUNCTIONS.contains(&name.as_str()),
            _ => false,
        };
        strict && self.args.iter().any(Expr::passes_null)
    }
}

impl Select {
    pub fn sources(&self) -> &[Source] {
        self.from.as_ref().map_or(&[], |from| &from.sources)
    }

    /// The item that `ORDER BY 1` and its like mean.
    pub fn item_at(&self, position: &str) -> Option<&Item> {
        self.items.get(position.parse::<usize>().ok()?.checked_sub(1)?)
    }

    pub fn group_keys(&self) -> &[Expr] {
        self.group_by.as_ref().map_or(&[], |clause| &clause.exprs)
    }

    /// The parts of WHERE that must all hold.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        self.filter.iter().flat_map(|filter| filter.split("and")).collect()
    }

    /// Every expression of this SELECT, and all within them.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let from = self.sources().iter().flat_map(|source| match &source.relation {
            Relation::LateralView { call, .. } => Some(call),
            _ => source.on.as_ref(),
        });
        let items = self.items.iter().map(|item| &item.expr);
        items
            .chain(from)
            .chain(&self.filter)
            .chain(self.group_keys())
            .chain(&self.having)
            .chain(&self.qualify)
            .flat_map(Expr::walk)
    }
}

impl Source {
    /// The parts of ON that must all hold.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        self.on.iter().flat_map(|on| on.split("and")).collect()
    }
}

impl Branch {
    /// Whether a reader can tell the order of its rows. A table has none.
    pub fn keeps_order(&self) -> bool {
        self.target.as_ref().is_none_or(|target| target.is_directory)
    }
}

impl Target {
    pub fn qualified(&self, database: &str) -> String {
        qualified(&self.table, database)
    }
}

/// `database.table`, for a name written with or without its database.
pub fn qualified(name: &[String], database: &str) -> String {
    match name {
        [bare] => format!("{database}.{bare}"),
        parts => parts.join("."),
    }
}

impl Tree {
    /// Each branch's rows as a statement that only reads.
    pub fn selects(&self, text: &str) -> Vec<String> {
        let select = |branch: &Branch| {
            let leading_from = match branch.query.terms.first() {
                Some(Term::Select(select)) => {
                    select.from.as_ref().filter(|from| from.span.start < branch.query.span.start)
                }
                _ => None,
            };
            let parts =
                [self.with.as_ref().map(|with| with.span), leading_from.map(|from| from.span), Some(branch.query.span)];
            parts.into_iter().flatten().map(|span| span.of(text)).collect::<Vec<_>>().join("\n")
        };
        self.branches.iter().map(select).collect()
    }
}
