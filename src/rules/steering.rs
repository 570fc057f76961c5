//! Settings that give Hive's planner another choice. No rule can tell which of them pays, so the search asks EXPLAIN which
//! change the plan, and races those.
//!
//! `hive.transpose.aggr.join` is not among them, since it gives wrong sums. Nor is `hive.stats.fetch.column.stats=false`: it
//! shortens a compile on many partitions, but leaves each later plan to row counts alone, and some of those run far longer.

use itertools::Itertools;

use super::Options;
use super::moves::{Move, is_automatic};
use crate::evidence::Case;
use crate::evidence::profile::Reach;
use crate::evidence::settings::{
    BLOOM_FILTERS, BLOOM_FILTERS_FOR_MAP_JOINS, BLOOM_FILTERS_FROM_ROWS, CONTAINER_MEGABYTES, EXCLUDED_RULES,
    HASH_JOINS_IN_REDUCERS, MAP_JOIN_BYTES, MAP_JOINS, MAP_SIDE_AGGREGATION, MERGE_SHUFFLES, SHARED_WORK, Settings,
};
use crate::plan::outline::is_broadcast;
use crate::plan::{Kind, Operator, Plan};
use crate::rewrite::{Subject, settings};
use crate::syntax::ast::Join;
use crate::text;

/// What YARN gives a task unless the server says otherwise.
const USUAL_CONTAINER_MEGABYTES: u64 = 1024;
/// A hash table takes about twice the bytes of its rows, and tomorrow there may be twice as many.
const MARGIN: u64 = 4;
const LEAST_ROWS_FOR_BLOOM_FILTERS: u64 = 100_000;

struct Lever {
    title: String,
    why: &'static str,
    values: Vec<(&'static str, String)>,
}

/// The settings that this server has, and that could matter to a measured plan. `is_whole` says that it ran on all the data.
pub fn moves(case: &Case, measured: &Plan, is_whole: bool, options: &Options) -> Vec<Move> {
    if !options.enabled_in(&case.script)(settings::REWRITE.id) {
        return Vec::new();
    }
    let of_sql = |case: &Case| {
        Subject::with(case, |subject| {
            let as_move = |Lever { title, why, values }| {
                let values = values.iter().map(|(key, value)| (*key, value.as_str())).collect_vec();
                Move {
                    rule: settings::REWRITE.id,
                    fix: subject.offer(settings::set(subject, title, &values)),
                    why: why.to_owned(),
                    identity: format!("{}/{}", settings::REWRITE.id, values[0].0),
                    parts: Vec::new(),
                    is_guess: true,
                    is_structural: false,
                    reach: Reach::default(),
                }
            };
            levers(&case.settings, measured, is_whole).into_iter().map(as_move).collect_vec()
        })
    };
    let mut moves = super::kept::changes(case, |own: &mut Move| &mut own.fix, of_sql);
    moves.retain(|own| is_automatic(&own.fix));
    moves
}

fn levers(settings: &Settings, plan: &Plan, is_whole: bool) -> Vec<Lever> {
    let joins = plan.operators.iter().filter(|operator| operator.is_join()).count();
    let has_shuffle_join = plan.operators.iter().any(|operator| plan.is_shuffle_join(operator));
    let keeps_most = |(_, group): (usize, &Operator)| {
        let rows = group.inputs.first().and_then(|&input| plan.operators[input].actual_rows).zip(group.actual_rows);
        group.is_partial_aggregate()
            && rows.is_some_and(|(given, kept)| given > LEAST_ROWS_FOR_BLOOM_FILTERS && kept > given / 2)
    };
    let lever = |applies: bool, title: &str, why, values: &[(&'static str, &str)]| {
        let values = values.iter().map(|(key, value)| (*key, (*value).to_owned())).collect();
        applies.then(|| Lever { title: title.to_owned(), why, values })
    };
    let lacks_filters =
        settings.number(BLOOM_FILTERS_FROM_ROWS).is_some_and(|rows| rows > LEAST_ROWS_FOR_BLOOM_FILTERS);
    let levers = [
        map_join_limit(settings, plan).filter(|_| is_whole).map(|bytes| Lever {
            title: format!("Raise the map join limit to {}", text::bytes(bytes)),
            why: "As measured, the small side fits into a third of a task's memory, even if it doubles.",
            values: vec![(MAP_JOIN_BYTES.0, bytes.to_string())],
        }),
        lever(
            joins > 1 && settings.text(EXCLUDED_RULES) == Some(""),
            "Join in the order as written",
            "The optimizer orders joins by estimates, which can be far off.",
            &[(EXCLUDED_RULES, "JoinToMultiJoinRule|LoptOptimizeJoinRule")],
        ),
        lever(
            joins > 0 && settings.is_on(BLOOM_FILTERS) && lacks_filters,
            "Use Bloom filters on smaller tables",
            "The keys of a filtered side then drop rows of the other as they are read.",
            &[
                (BLOOM_FILTERS_FROM_ROWS.0, &LEAST_ROWS_FOR_BLOOM_FILTERS.to_string()),
                (BLOOM_FILTERS_FOR_MAP_JOINS.0, "true"),
            ],
        ),
        lever(
            has_shuffle_join && is_whole && settings.is_off(HASH_JOINS_IN_REDUCERS),
            "Join by hashing in the reducers",
            "Neither side is sorted then.",
            &[(HASH_JOINS_IN_REDUCERS.0, "true")],
        ),
        lever(
            settings.is_on(MAP_SIDE_AGGREGATION) && plan.of_kind(Kind::GroupBy).any(keeps_most),
            "Aggregate in the reducers alone",
            "The first stage of an aggregate keeps most of its rows.",
            &[(MAP_SIDE_AGGREGATION.0, "false")],
        ),
        lever(
            settings.is_on(MERGE_SHUFFLES) && plan.of_kind(Kind::ReduceSink).count() > 0,
            "Keep two shuffles apart",
            "A merged shuffle has the keys and the tasks of the narrower one.",
            &[(MERGE_SHUFFLES.0, "false")],
        ),
        lever(
            joins > 0 && settings.is_on(SHARED_WORK),
            "Read a table once for each of its uses",
            "A shared scan reads the rows and columns of all its readers.",
            &[(SHARED_WORK.0, "false")],
        ),
    ];
    levers.into_iter().flatten().collect()
}

fn memory_for_joins(settings: &Settings) -> u64 {
    settings
        .number(CONTAINER_MEGABYTES)
        .filter(|&own| own > 0)
        .unwrap_or(USUAL_CONTAINER_MEGABYTES)
        .saturating_mul(1 << 20)
        / 3
}

/// The limit under which Hive would broadcast the sides of shuffle joins that were measured to be small. It goes by its estimates.
fn map_join_limit(settings: &Settings, plan: &Plan) -> Option<u64> {
    let small_side = |join: &Operator| {
        let is_semi = join.join_kinds().any(|kind| kind == Join::Semi);
        let sides = plan.sides(join).into_iter().enumerate();
        let sides = sides.filter(|&(side, _)| !(join.preserves(side) || (is_semi && side == 0)));
        let side = sides.filter_map(|(_, inputs)| plan.sized_side(&inputs)).min_by_key(|side| side.bytes())?;
        let fits = side.actual_rows.is_some() && side.bytes()?.saturating_mul(MARGIN) <= memory_for_joins(settings);
        // Hive adds what it expects an entry of the hash table to cost.
        Some(side.estimated_bytes?.saturating_add(side.estimated_rows?.saturating_mul(64))).filter(|_| fits)
    };
    let joins = plan.operators.iter().filter(|join| plan.is_shuffle_join(join));
    let limit = settings.number(MAP_JOIN_BYTES).filter(|_| settings.is_on(MAP_JOINS))?;
    // As many sides as have room, the smallest first.
    let limits = joins.filter_map(small_side).sorted().scan(limit, |sum, side| {
        *sum = sum.saturating_add(side);
        sum.checked_next_multiple_of(1 << 20)
    });
    limits.take_while(|&raised| raised <= memory_for_joins(settings)).last()
}

/// Whether the tasks of another plan have room for all that they would hash, by the rows that were measured.
///
/// A side is known by the tables behind it. One that the measured plan did not send anywhere has no known size.
pub fn fits_in_memory(measured: &Plan, other: &Case) -> bool {
    let (plan, sent) = (&other.plan, measured.of_kind(Kind::ReduceSink).map(|(index, _)| index).collect_vec());
    let like = |side: usize| {
        let tables = plan.tables_behind(side);
        sent.iter().copied().filter(move |&own| measured.tables_behind(own) == tables)
    };
    let is_new = |&side: &usize| !like(side).any(|own| is_broadcast(measured, &measured.operators[own]));
    let size = |side: usize| {
        let sizes = like(side).map(|own| measured.sized(own).filter(|own| own.actual_rows.is_some())?.bytes());
        sizes.collect::<Option<Vec<_>>>()?.into_iter().max()
    };
    let held = plan.of_kind(Kind::MapJoin).flat_map(|(_, join)| {
        let sides = join.inputs.iter().copied().filter(|&side| plan.operators[side].kind() == Kind::ReduceSink);
        // In a reducer the large side arrives by a shuffle too.
        let streamed = sides.clone().max_by_key(|&side| plan.sized(side).and_then(Operator::bytes));
        let streamed = streamed.filter(|_| sides.clone().count() == join.inputs.len());
        sides.filter(move |&side| Some(side) != streamed).map(|side| (&join.vertex, side))
    });
    held.into_group_map().into_values().filter(|sides| sides.iter().any(is_new)).all(|sides| {
        let bytes = sides.into_iter().try_fold(0u64, |sum, side| Some(sum.saturating_add(size(side)?)));
        bytes.is_some_and(|bytes| bytes.saturating_mul(MARGIN) <= memory_for_joins(&other.settings))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::profile::tests::run;

    /// A join of `o` to `t`, whose rows take 100 bytes, and of which Hive expects 200,000.
    fn joined(join: &str, rows_of_t: u64) -> Plan {
        let operators: [(_, _, &[usize], _); 5] = [
            ("rw.o", "Map 1", &[], 90_000_000),
            (if join == "Map Join" { "Select" } else { "Reduce Output" }, "Map 1", &[0], 90_000_000),
            ("rw.t", "Map 2", &[], rows_of_t),
            ("Reduce Output", "Map 2", &[2], rows_of_t),
            (join, "Reducer 3", &[1, 3], 90_000_000),
        ];
        let mut plan = run(&operators, &[]).plan;
        plan.operators
            .iter_mut()
            .for_each(|own| (own.estimated_rows, own.estimated_bytes) = (Some(200_000), Some(20_000_000)));
        plan
    }

    fn settings(container: u64) -> Settings {
        let lines = format!(
            "hive.auto.convert.join=true\n{}=10000000\n{}={container}",
            MAP_JOIN_BYTES.0, CONTAINER_MEGABYTES.0
        );
        Settings::from_lines(lines.lines())
    }

    #[test]
    fn a_side_is_broadcast_only_with_room_for_tomorrows_rows() {
        let limit = |rows, container| map_join_limit(&settings(container), &joined("Merge Join", rows));
        assert_eq!(
            [limit(500_000, 1024), limit(1_000_000, 1024), limit(1_000_000, 4096)],
            [Some(41 << 20), None, Some(41 << 20)]
        );
        let fits = |rows| {
            let other = Case { plan: joined("Map Join", 0), settings: settings(1024), ..Case::default() };
            fits_in_memory(&joined("Merge Join", rows), &other)
        };
        assert_eq!([fits(500_000), fits(1_000_000)], [true, false]);
    }

    #[test]
    fn only_settings_that_the_server_has_are_tried_and_no_size_of_a_slice_is_trusted() {
        let titles = |is_whole| {
            levers(&settings(1024), &joined("Merge Join", 500_000), is_whole).into_iter().map(|own| own.title)
        };
        assert_eq!((titles(true).count(), titles(false).count()), (1, 0));
    }
}
