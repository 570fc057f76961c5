//! For each row of a SELECT, some aggregates over the rows that match it elsewhere. SQL has many spellings for that.
//!
//! A rewrite chooses how the aggregates are computed, and `answer` puts them where the subquery or join stood.

use itertools::Itertools;

use super::{Call, in_two_stages};
use crate::query::algebra::{Rows, Select, Source, Substitution, all_of, any_of, sql};
use crate::query::{Determinism, Op, Scalar, is_table_function};
use crate::rewrite::{Attempt, Place};
use crate::syntax::Span;
use crate::syntax::ast::Join;

const READS_ROWS: &str = "a column of its rows is read outside an aggregate that could be taken for each match";

#[derive(Clone)]
pub struct Lookup<'s, 'a> {
    pub outer: &'s Select<'a>,
    /// Its conditions are those that do not depend on the outer row.
    pub rows: Rows<'a>,
    pub keys: Vec<Link<'s, 'a>>,
    /// The comparisons other than equality.
    pub bounds: Vec<Link<'s, 'a>>,
    pub site: Site<'s, 'a>,
}

/// `inner operator outer`
#[derive(Clone, Copy)]
pub struct Link<'s, 'a> {
    pub inner: &'s Scalar<'a>,
    pub operator: &'a str,
    pub outer: &'s Scalar<'a>,
    /// It decides only where the bounds before it tie, as `j` does in `i < o OR (i = o AND j <= p)`.
    pub breaks_ties: bool,
}

#[derive(Clone)]
pub enum Site<'s, 'a> {
    /// `(SELECT avg(x) …)`, and its one item.
    Value(&'s Scalar<'a>, &'s Scalar<'a>),
    /// `EXISTS (…)`, or an `IN (…)` that must hold. With `(k, t) IN (SELECT k, max(t) …)`, what the aggregates must equal.
    Exists(&'s Scalar<'a>, Vec<Link<'s, 'a>>),
    /// A source that is grouped by the keys on which it is joined, and the conditions of that join.
    Grouped(&'s Source<'a>, Vec<&'s Scalar<'a>>),
    /// A source whose columns only aggregates read, and the conditions of its join.
    Joined(&'s Source<'a>, Vec<&'s Scalar<'a>>),
    /// A LEFT JOIN, and the `IS NULL` that keeps the rows without a match.
    Unmatched(&'s Source<'a>, &'s Scalar<'a>),
}

/// Gives a call over the rows that match the keys, and the bounds unless the lookup `tests_existence`.
type Aggregate<'f, 'a> = dyn FnMut(&Call<'a>) -> Attempt<Scalar<'a>> + 'f;

impl<'s, 'a> Link<'s, 'a> {
    fn equating(inner: &'s Scalar<'a>, outer: &'s Scalar<'a>) -> Link<'s, 'a> {
        Link { inner, operator: "=", outer, breaks_ties: false }
    }
}

impl<'s, 'a> Lookup<'s, 'a> {
    /// The subqueries, and then the sources from the last. So none depends on an earlier one.
    pub fn all(outer: &'s Select<'a>) -> Vec<Lookup<'s, 'a>> {
        let nodes = outer.values().chain(&outer.rows.filter).chain(&outer.having).flat_map(Scalar::walk);
        let subqueries =
            nodes.filter_map(|node| Some((node, node.subquery()?))).unique_by(|(_, inner)| std::ptr::from_ref(*inner));
        let subqueries = subqueries.filter_map(|(node, inner)| Lookup::of_subquery(outer, node, inner));
        let is_joined =
            |source: &&Source| outer.rows.sources.len() > 1 && (source.is_inner() || source.join == Join::Left);
        let joins = outer.rows.sources.iter().rev().filter(is_joined);
        let joins =
            joins.filter_map(|source| Lookup::of_grouped(outer, source).or_else(|| Lookup::of_join(outer, source)));
        let is_exact = |link: &Link| {
            let is_certain = link.inner.determinism.max(link.outer.determinism) == Determinism::Certain;
            is_certain && link.inner.compares_exactly_with(link.outer) && !link.inner.data_type.is_complex()
        };
        let is_key = |link: &Link| is_exact(link) && link.inner.is_exact_key_with(link.outer);
        subqueries
            .chain(joins)
            .filter(|lookup| lookup.keys.iter().all(is_key) && lookup.bounds.iter().all(is_exact))
            .collect()
    }

    fn of_subquery(outer: &'s Select<'a>, node: &'s Scalar<'a>, inner: &'s Select<'a>) -> Option<Lookup<'s, 'a>> {
        let is_closed = |value: &Scalar| inner.rows.sources_read(value).is_some();
        let is_own = |value: &Scalar| is_closed(value) && !value.has_subquery();
        let mut rows = inner.rows.whole().ok().filter(|_| is_simple(inner))?;
        rows.retain_conditions(is_closed);
        let correlated = inner.rows.conditions().into_iter().filter(|condition| !is_closed(condition)).collect_vec();
        let mut links = links(&correlated, |value| inner.rows.holds(value), |value| outer.rows.holds(value))?;
        let site = match (&node.op, inner.items.as_slice()) {
            _ if !rows.scalars().all(is_closed) => return None,
            (Op::Subquery("scalar", _), [item])
                if node.text().starts_with('(') && inner.groups() && inner.has_total() =>
            {
                let is_count = item.value.unwrapped().function() == Some("count");
                let is_standard = links.is_empty() || is_count || is_null_without_match(&item.value);
                (is_own(&item.value) && is_standard).then_some(Site::Value(node, &item.value))?
            }
            (Op::Subquery("exists", _), _) if !inner.groups() => Site::Exists(node, Vec::new()),
            (Op::Subquery("in", _), items) if outer.rows.requires(node) => {
                let tested = node.args[0].unwrapped();
                let tested =
                    if tested.op == Op::Brackets { tested.args.as_slice() } else { std::slice::from_ref(tested) };
                let pairs = inner.values().zip(tested).map(|(inner, outer)| Link::equating(inner, outer));
                let (values, keys): (Vec<Link>, Vec<Link>) =
                    pairs.partition(|link| link.inner.walk().any(Scalar::is_aggregate));
                let is_tested = |key: &Scalar| keys.iter().any(|link| link.inner.is_same_as(key));
                let is_standard = links.is_empty()
                    || !inner.has_total()
                    || values.iter().all(|link| is_null_without_match(link.inner));
                let fits = tested.len() == items.len()
                    && is_standard
                    && keys.iter().chain(&values).all(|link| is_own(link.inner) && outer.rows.holds(link.outer))
                    && keys.iter().all(|link| !link.inner.is_constant())
                    && (values.is_empty() || inner.group_by.iter().all(is_tested));
                links.extend(keys);
                fits.then_some(Site::Exists(node, values))?
            }
            _ => return None,
        };
        Some(Lookup::new(outer, rows, links, site))
    }

    fn of_grouped(outer: &'s Select<'a>, source: &'s Source<'a>) -> Option<Lookup<'s, 'a>> {
        let inner = source.body().filter(|inner| inner.groups() && !inner.distinct && is_simple(inner))?;
        let conditions = outer.rows.conditions_for(source);
        let link = |key: &'s Scalar<'a>| {
            let joins_it = |(own, other): &(&Scalar, &Scalar)| {
                source.value_of(own).is_some_and(|value| value.is_same_as(key))
                    && outer.rows.holds_without(source, other)
            };
            conditions
                .iter()
                .find_map(|&condition| Some((Link::equating(key, condition.equated().find(joins_it)?.1), condition)))
        };
        let (links, used): (Vec<_>, Vec<_>) = inner.group_by.iter().map(link).collect::<Option<_>>()?;
        let is_whole = source.is_inner() || used.len() == conditions.len();
        is_whole.then_some(Lookup::new(outer, inner.rows.whole().ok()?, links, Site::Grouped(source, used)))
    }

    fn of_join(outer: &'s Select<'a>, source: &'s Source<'a>) -> Option<Lookup<'s, 'a>> {
        let rows = outer.rows.part(&[source.id]).ok()?;
        let mut conditions = outer.rows.conditions_for(source);
        conditions.retain(|own| !source.is_inner() || source.is_read_by(own) || outer.rows.sources_read(own).is_none());
        let linking = conditions.iter().copied().filter(|condition| !rows.implies(condition)).collect_vec();
        let links = links(&linking, |value| source.holds(value), |value| outer.rows.holds_without(source, value))?;
        let is_unmatched = |test: &&Scalar| {
            let tested = test.unwrapped().args.first().filter(|_| test.unwrapped().operator() == Some("is null"));
            let column = tested.and_then(|value| source.columns.get(source.position_of(value.column()?)?));
            column.is_some_and(|column| {
                !column.nullable || links.iter().any(|link| link.inner.column() == Some(column.id))
            })
        };
        let site = match outer.rows.filter.iter().find(is_unmatched) {
            Some(test) if !source.is_inner() => Site::Unmatched(source, test),
            _ if outer.groups() => Site::Joined(source, conditions),
            _ => return None,
        };
        Some(Lookup::new(outer, rows, links, site))
    }

    fn new(outer: &'s Select<'a>, rows: Rows<'a>, links: Vec<Link<'s, 'a>>, site: Site<'s, 'a>) -> Lookup<'s, 'a> {
        let (keys, bounds) = links.into_iter().partition(|link| link.operator == "=");
        Lookup { outer, rows, keys, bounds, site }
    }

    /// The expression that it is, unless it is a source.
    pub fn subquery(&self) -> Option<&'s Scalar<'a>> {
        if let Site::Value(node, _) | Site::Exists(node, _) = self.site { Some(node) } else { None }
    }

    /// The source of the outer SELECT that it is, unless it is a subquery.
    pub fn source(&self) -> Option<&'s Source<'a>> {
        if let Site::Grouped(source, _) | Site::Joined(source, _) | Site::Unmatched(source, _) = self.site {
            Some(source)
        } else {
            None
        }
    }

    /// The SELECT that reads its rows.
    pub fn select(&self) -> &'s Select<'a> {
        let inner = if let Site::Grouped(source, _) = self.site {
            source.body()
        } else {
            self.subquery().and_then(Scalar::subquery)
        };
        inner.unwrap_or(self.outer)
    }

    pub fn span(&self, place: Place) -> Option<Span> {
        self.subquery().and_then(|node| place.span_of(node)).or(self.source().and_then(Source::span))
    }

    /// Every comparison with the outer row.
    pub fn links(&self) -> impl Iterator<Item = &Link<'s, 'a>> {
        let values = if let Site::Exists(_, values) = &self.site { values.as_slice() } else { &[] };
        self.keys.iter().chain(&self.bounds).chain(values)
    }

    /// If another reads the same sources on the same keys: its columns for ours.
    pub fn onto(&self, other: &Lookup<'_, 'a>) -> Option<Substitution<'a>> {
        let columns = self.rows.onto(&other.rows)?;
        let spelled =
            |link: &Link<'_, 'a>| [link.inner.substituted(&columns), link.outer.clone()].map(|side| side.fingerprint());
        let [ours, theirs] =
            [&self.keys[..], &other.keys[..]].map(|keys| keys.iter().map(spelled).sorted().collect_vec());
        (ours == theirs).then_some(columns)
    }

    /// Whether it only asks if a match exists. With a bound, the least or greatest of the rows with those keys tells.
    pub fn tests_existence(&self) -> bool {
        matches!(&self.site, Site::Exists(_, values) if values.is_empty()) || matches!(self.site, Site::Unmatched(..))
    }

    /// Whether it is a subquery that is evaluated for the groups of the outer SELECT, and not for its rows.
    pub fn follows_grouping(&self) -> bool {
        let mut for_rows = self.outer.rows.filter.iter().chain(self.outer.aggregate_calls()).flat_map(Scalar::walk);
        self.outer.groups() && self.subquery().is_some_and(|node| !for_rows.any(|other| other.op == node.op))
    }

    /// Whether the outer SELECT drops each row that has no match.
    pub fn drops_unmatched(&self) -> bool {
        match self.site {
            Site::Grouped(source, _) | Site::Joined(source, _) => source.is_inner(),
            Site::Exists(node, ref values) => {
                self.outer.rows.requires(node) && (values.is_empty() || !self.select().has_total())
            }
            Site::Value(node, value) => {
                let mut compared = self.outer.rows.filter.iter().filter_map(Scalar::comparison);
                compared.any(|(left, _, right)| left.op == node.op || right.op == node.op) && is_null_for_no_rows(value)
            }
            Site::Unmatched(..) => false,
        }
    }

    /// Puts the aggregates in its place, in a copy of the outer SELECT. `surely_matches` says that each row that is left has
    /// a match.
    pub fn answer(
        &self,
        select: &mut Select<'a>,
        surely_matches: bool,
        aggregate: &mut Aggregate<'_, 'a>,
    ) -> Attempt<()> {
        let put = |select: &mut Select<'a>, node: &Scalar, new: Scalar<'a>| {
            select.map(|part| (part.op == node.op).then(|| new.clone()))
        };
        match &self.site {
            Site::Value(node, item) => put(select, node, self.over_matches(item, aggregate)?),
            Site::Exists(node, values) => {
                let equal =
                    |link: &Link<'s, 'a>| Ok(sql("_ = _", [link.outer, &self.over_matches(link.inner, aggregate)?]));
                let mut tests = values.iter().map(equal).collect::<Attempt<Vec<_>>>()?;
                let fails_alone =
                    self.select().has_total() || values.iter().any(|link| is_null_for_no_rows(link.inner));
                if values.is_empty() || (!surely_matches && !fails_alone) {
                    tests.push(self.existence(self.outer.rows.requires(node), aggregate)?);
                }
                put(select, node, all_of(&tests));
            }
            Site::Grouped(source, links) => {
                select.rows.remove_conditions(source.id, links.iter().copied());
                let mut values = Substitution::new();
                for column in select.columns_read(source) {
                    let computed = source.value_of(&column.read()).ok_or(READS_ROWS)?;
                    let mut value = self.over_matches(computed, aggregate)?;
                    if !source.is_inner() && !self.keys.is_empty() && !is_null_for_no_rows(computed) {
                        value = sql("CASE WHEN _ > 0 THEN _ END", [&aggregate(&Call::ROWS)?, &value]);
                    }
                    values.insert(column.id, value);
                }
                select.substitute(&values);
            }
            Site::Joined(source, conditions) => {
                select.rows.remove_conditions(source.id, conditions.iter().copied());
                select.try_map_later(&mut |part| {
                    part.is_aggregate().then(|| self.over_join(source, part, aggregate)).transpose()
                })?;
            }
            Site::Unmatched(_, test) => select.replace(test, &sql("NOT _", [&self.existence(false, aggregate)?])),
        }
        let Some(source) = self.source() else { return Ok(()) };
        let is_total = self.keys.is_empty() && matches!(self.site, Site::Grouped(..));
        if source.is_inner() && !surely_matches && !is_total {
            select.rows.add_condition(sql("_ > 0", [&aggregate(&Call::ROWS)?]));
        }
        select.rows.remove_sources(&[source.id])?;
        if select.columns_read(source).is_empty() { Ok(()) } else { Err(READS_ROWS) }
    }

    /// An expression over its keys and aggregates, for the outer row.
    fn over_matches(&self, value: &Scalar<'a>, aggregate: &mut Aggregate<'_, 'a>) -> Attempt<Scalar<'a>> {
        value.try_map(&mut |part| match self.keys.iter().find(|link| link.inner.is_same_as(part)) {
            Some(link) if link.inner.data_type == link.outer.data_type => Ok(Some(link.outer.clone())),
            Some(_) => Err("a key of it is read, and has another type than its partner"),
            None if part.is_aggregate() => aggregate(&Call::of(part)?).map(Some),
            None if matches!(part.op, Op::Column(..) | Op::Subquery(..)) => Err(READS_ROWS),
            None => Ok(None),
        })
    }

    /// Where it need not be false for no match, NULL will do.
    fn existence(&self, may_be_null: bool, aggregate: &mut Aggregate<'_, 'a>) -> Attempt<Scalar<'a>> {
        let Link { inner, operator, outer, .. } = match self.bounds[..] {
            [] => return Ok(sql("_ > 0", [&aggregate(&Call::ROWS)?])),
            [only] if !only.inner.data_type.is_floating() => only,
            _ => return Err("it has several inequalities, or one of floats, which no extreme can answer"),
        };
        let extremes: &[&str] = match operator {
            "<" | "<=" => &["min"],
            ">" | ">=" => &["max"],
            _ => &["min", "max"],
        };
        let test =
            |extreme: &&'a str| Ok(sql(&format!("_ {operator} _"), [&aggregate(&Call::on(extreme, inner))?, outer]));
        let test = any_of(&extremes.iter().map(test).collect::<Attempt<Vec<_>>>()?);
        Ok(if may_be_null { test } else { sql("coalesce(_, false)", [&test]) })
    }

    /// An aggregate over the joined pairs, from those over each outer row's matches.
    fn over_join(&self, source: &Source, part: &Scalar<'a>, aggregate: &mut Aggregate<'_, 'a>) -> Attempt<Scalar<'a>> {
        if !source.is_read_by(part) && part.ignores_repeats() {
            return Ok(part.clone());
        }
        let (call, may_be_empty) = (Call::of(part)?, self.outer.has_total());
        let reads_only_it = self.outer.rows.sources_read(part) == Some(vec![source.id]) && !part.has_subquery();
        let skips_unmatched = source.is_inner() || part.args.iter().all(|arg| arg.passes_null(&|_| true));
        match () {
            _ if call.args.is_empty() && source.is_inner() => in_two_stages(part, may_be_empty, aggregate),
            _ if call.args.is_empty() => {
                in_two_stages(part, may_be_empty, |call| Ok(sql("greatest(_, 1L)", [&aggregate(call)?])))
            }
            _ if !reads_only_it || !skips_unmatched => Err(READS_ROWS),
            // Every row of a group then has the same matches.
            _ if call.distinct && !may_be_empty && self.links().all(|link| self.outer.has_key(link.outer)) => {
                Ok(sql("max(_)", [&aggregate(&call)?]))
            }
            _ => in_two_stages(part, may_be_empty, aggregate),
        }
    }
}

fn is_simple(select: &Select) -> bool {
    select.stands_alone()
        && select.as_set().is_none()
        && select.having.is_empty()
        && select.sets.is_none()
        && select.windows().is_empty()
        && select.later_scalars().all(|scalar| scalar.determinism == Determinism::Certain && !is_table_function(scalar))
}

/// For a row without a match, a correlated subquery of Hive's gives 0 or NULL, and not its expression's value for no rows.
fn is_null_without_match(value: &Scalar) -> bool {
    is_null_for_no_rows(value) && !value.walk().any(|part| part.function() == Some("count"))
}

/// Whether an expression over aggregates is NULL where they have no rows.
pub fn is_null_for_no_rows(value: &Scalar) -> bool {
    match (&value.op, value.function()) {
        (Op::Aggregate { function, .. }, _) => *function != "count" && Call::of(value).is_ok(),
        (Op::Brackets | Op::Inlined | Op::Cast | Op::Operator("+" | "-" | "*" | "/"), _)
        | (_, Some("round" | "abs")) => value.args.iter().any(is_null_for_no_rows),
        _ => false,
    }
}

/// `None` unless each condition compares something inner with something outer.
fn links<'s, 'a>(
    conditions: &[&'s Scalar<'a>],
    is_inner: impl Fn(&Scalar) -> bool,
    is_outer: impl Fn(&Scalar) -> bool,
) -> Option<Vec<Link<'s, 'a>>> {
    let plain = |condition: &'s Scalar<'a>| {
        let ways = condition.both_ways();
        let fitting = ways.iter().filter(|(inner, _, outer)| is_inner(inner) && is_outer(outer));
        let links =
            fitting.map(|&(inner, operator, outer)| Link { inner, operator, outer, breaks_ties: false }).collect_vec();
        (!links.is_empty() && links.len() * 2 == ways.len()).then_some(links)
    };
    let with_tie_break = |condition: &'s Scalar<'a>| {
        let [first, second] = *condition.split("or") else { return None };
        let [first] = *plain(first)? else { return None };
        let parts = second.split("and").into_iter().map(plain).collect::<Option<Vec<_>>>()?.concat();
        let [tie, next] = *parts.into_iter().sorted_by_key(|link| link.operator != "=").collect_vec() else {
            return None;
        };
        let is_tie = tie.operator == "=" && tie.inner.is_same_as(first.inner) && tie.outer.is_same_as(first.outer);
        let is_order = matches!(first.operator, "<" | ">") && matches!(next.operator, "<" | "<=" | ">" | ">=");
        (is_tie && is_order).then(|| vec![first, Link { breaks_ties: true, ..next }])
    };
    let of_condition = |condition: &&'s Scalar<'a>| plain(condition).or_else(|| with_tie_break(condition));
    Some(conditions.iter().map(of_condition).collect::<Option<Vec<_>>>()?.concat())
}
