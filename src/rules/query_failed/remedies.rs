//! What each kind of failure means, and what mends it.

use crate::evidence::failure::{Cause, Failure, Place};
use crate::evidence::settings::{
    BYTES_PER_REDUCER, CONTAINER_MEGABYTES, MAP_JOIN_BYTES, MAP_JOINS, MAP_SIDE_AGGREGATION, MOST_PARTITIONS,
    MOST_PARTITIONS_PER_TASK, SORT_MEGABYTES, VECTORIZATION,
};
use crate::rewrite::{Assumption, Fix, add_limit, distribute_by, settings, sort_by};
use crate::rules::Context;

const USUAL_CONTAINER_MEGABYTES: u64 = 4_096;
/// From here on, more partitions are the mistake, and the limit is right.
const FAR_TOO_MANY_PARTITIONS: u64 = 5_000;
const HEAVY_ROWS: &[&str] =
    &["join-skew", "group-skew", "join-fanout", "cross-product", "single-task-window", "count-distinct"];

pub(super) struct Remedies {
    pub headline: &'static str,
    pub meaning: &'static str,
    /// The rules whose findings can be its cause.
    pub causes: &'static [&'static str],
    pub fixes: Vec<Fix>,
}

fn advice(title: &str) -> Fix {
    Fix::advice(title, &[])
}

fn upkeep(title: &str) -> Fix {
    Fix::maintenance(title, Vec::new())
}

pub(super) fn of(context: &Context, failure: &Failure) -> Remedies {
    let says = |words: &str| failure.message.to_lowercase().contains(words);
    let (headline, meaning, causes, fixes): (_, _, &[&str], _) = match failure.cause {
        Cause::MapJoinMemory => (
            "A map join ran out of memory",
            "A side that every task holds in memory is far larger than Hive estimated.",
            &["map-join-too-big", "stats-stale", "stats-missing"],
            map_join(context),
        ),
        Cause::TaskHeap => (
            "A task ran out of heap",
            heap_meaning(failure.place),
            if failure.place == Some(Place::Writer) { &["dynamic-partition-fanout"] } else { HEAVY_ROWS },
            [less_heap(context, failure.place), vec![more_memory(context)]].concat(),
        ),
        Cause::ContainerKilled => (
            "A container was killed for its memory",
            "The heap and the memory beside it together passed the container's size, or the node itself ran out.",
            HEAVY_ROWS,
            vec![heap_within_container(context), more_memory(context)],
        ),
        Cause::SortBuffer => {
            let room = failure.figures().last().copied().filter(|&room| room > 0).unwrap_or(250);
            let fix = context.set(SORT_MEGABYTES.0, &(room.saturating_mul(2) / 5).max(1).to_string());
            (
                "The sort buffer is larger than the task's memory",
                "It should take 40% of that memory at most.",
                &[],
                vec![fix, more_memory(context)],
            )
        }
        Cause::DynamicPartitions => (
            "The insert makes too many partitions",
            "Hive takes partition values from the SELECT's last columns, by position and not by name.",
            &[],
            partitions(context, failure),
        ),
        Cause::InputListing => {
            let fixes = match () {
                _ if says("outofmemory") || says("gc overhead") => {
                    vec![
                        advice("Read fewer partitions and files"),
                        advice("Raise tez.am.resource.memory.mb, in a new session").manual(),
                    ]
                }
                _ if says("permission") || says("access") => {
                    vec![upkeep("Ask the table's owner for access to that path")]
                }
                _ if says("not exist") || says("notfound") => {
                    vec![upkeep("Restore that path, or drop the partition that points at it")]
                }
                _ => vec![upkeep("Move out the file that is not in the table's format, or correct STORED AS")],
            };
            let causes: &[&str] = if says("memory") || says("gc overhead") {
                &["partition-filter-missing", "partition-filter-unprunable", "small-files"]
            } else {
                &[]
            };
            (
                "The input could not be listed or split",
                "No task has run. The fault is in the table's files, or in their number.",
                causes,
                fixes,
            )
        }
        Cause::FetchFailures => (
            "Reducers could not fetch the maps' output",
            "A node was lost, its disk is full, or its shuffle service is swamped. That is seldom the query's fault.",
            &["shuffle-join-small-side"],
            vec![advice("Run it again"), advice("If it comes back, have the node in the message looked at")],
        ),
        Cause::DiskFull => (
            "Spills have filled a local disk",
            "That mostly comes from a join that multiplies its rows, or from a hot key.",
            HEAVY_ROWS,
            vec![
                advice("Look for a join that fans out, or a hot key: `check --probe` counts them"),
                context.set(
                    BYTES_PER_REDUCER.0,
                    &(context.case.settings.number(BYTES_PER_REDUCER).unwrap_or(256_000_000) / 4).to_string(),
                ),
            ],
        ),
        Cause::TooManyCounters => (
            "The job has too many counters",
            "Hive keeps some for each operator and partition, so a wide UNION passes tez.counters.max.",
            &["repeated-branch", "needless-union"],
            vec![
                advice("Merge the branches of the UNION, or split the query into steps"),
                advice("Have tez.counters.max raised in tez-site.xml, for the application master and for HiveServer2")
                    .manual(),
            ],
        ),
        Cause::SessionShutdown => {
            let fix = match () {
                _ if says("queue") => "Set tez.queue.name to a queue that exists and that you may use",
                _ if says("memory") => "Raise tez.am.resource.memory.mb, in a new session",
                _ => "Read YARN's diagnostics for the application: its queue, its master's memory, and tez.lib.uris",
            };
            ("The Tez session did not start, or has died", "The query itself never ran.", &[], vec![advice(fix)])
        }
        Cause::ContainerTooLarge => {
            let largest = failure
                .message
                .rsplit_once("memory:")
                .and_then(|(_, rest)| rest.trim().split(|c: char| !c.is_ascii_digit()).next());
            let size =
                largest.filter(|own| !own.is_empty()).map_or(USUAL_CONTAINER_MEGABYTES.to_string(), str::to_owned);
            (
                "The container is larger than YARN allows",
                "No node can grant it, so no task starts.",
                &[],
                vec![context.set(CONTAINER_MEGABYTES.0, &size)],
            )
        }
        Cause::Preempted => (
            "YARN took the containers back",
            "Another queue had the right to them. That is no fault of the query.",
            &[],
            vec![advice("Run it again, at a quieter time or in a queue with capacity of its own")],
        ),
        Cause::TaskTimeout => (
            "A task stopped answering",
            "Mostly it is collecting garbage, just short of running out of heap.",
            HEAVY_ROWS,
            vec![advice("Look for a hot key: `check --probe` counts them"), more_memory(context)],
        ),
        Cause::BadRow => {
            let (meaning, fix) = match says("classcast") || says("cannot be cast") {
                true => (
                    "A file holds another type than the table declares.",
                    upkeep("Make the declared type match the files, or rewrite them"),
                ),
                false => (
                    "A function has refused a value, or a row is malformed.",
                    Fix::advice("Filter out or mend the value that the root cause names", &[Assumption::Intent]),
                ),
            };
            let plainly = failure.is_vectorized.then(|| {
                context.set(VECTORIZATION.0, "false").note("It helps only if the fault is in Hive's vectorized code.")
            });
            ("A row could not be processed", meaning, &[], [fix].into_iter().chain(plainly).collect())
        }
        Cause::LockTimeout => (
            "A lock was not granted in time",
            "Another statement, or a transaction whose client has died, holds the table.",
            &[],
            vec![
                advice("Find the holder by `hivetune top` or SHOW LOCKS, and wait for it"),
                upkeep("End the holder by KILL QUERY or ABORT TRANSACTIONS").manual(),
            ],
        ),
        Cause::StrictCheck => strict_check(context, &says),
        Cause::CompileError => (
            "The statement does not compile",
            "Nothing has run.",
            &[],
            vec![Fix::advice("Correct what the message names", &[Assumption::Intent])],
        ),
        Cause::Permission => (
            "Access was denied",
            "The message names the user, the right and the object.",
            &[],
            vec![upkeep("Ask the owner to grant it")],
        ),
        Cause::Unknown => (
            "The query failed, and the cause is unknown",
            "It is none of the failures that hivetune knows.",
            &[],
            Vec::new(),
        ),
    };
    Remedies { headline, meaning, causes, fixes }
}

/// Settings that take a person's decision.
fn decided(context: &Context, values: &[(&str, &str)]) -> Fix {
    let title = values.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" and ");
    context.offer(settings::set(context, format!("Set {title}"), values).manual())
}

fn container(context: &Context) -> u64 {
    let written = settings::line_of(context, CONTAINER_MEGABYTES.0).and_then(|line| line.assignment()?.1.parse().ok());
    context.case.settings.number(CONTAINER_MEGABYTES).or(written).unwrap_or(USUAL_CONTAINER_MEGABYTES)
}

fn more_memory(context: &Context) -> Fix {
    decided(context, &[(CONTAINER_MEGABYTES.0, &container(context).saturating_mul(2).to_string())])
        .note("This is the last resort: the cause stays, and the queue runs half as many tasks.")
}

fn heap_within_container(context: &Context) -> Fix {
    advice(&format!(
        "Keep -Xmx in hive.tez.java.opts at 80% of the container, which is {} MB of {}",
        container(context) / 5 * 4,
        container(context)
    ))
}

fn map_join(context: &Context) -> Vec<Fix> {
    let plan = context.plan;
    let sides =
        plan.of_kind(crate::plan::Kind::ReduceSink).filter(|(_, sink)| crate::plan::outline::is_broadcast(plan, sink));
    let largest = sides.filter_map(|(index, _)| plan.sized(index)?.estimated_bytes).max();
    // Hive holds a side against the limit without the Java overhead that its printed estimate includes.
    let limit = largest.map(|bytes| bytes / 10).or(context.case.settings.number(MAP_JOIN_BYTES).map(|limit| limit / 4));
    let lower = context.set(MAP_JOIN_BYTES.0, &limit.unwrap_or(2_500_000).to_string());
    vec![
        upkeep("ANALYZE the join's smaller tables, so that Hive knows their size"),
        lower,
        context.set(MAP_JOINS.0, "false"),
        more_memory(context),
    ]
}

fn heap_meaning(place: Option<Place>) -> &'static str {
    match place {
        Some(Place::Collection) => "collect_list or collect_set holds all the values of one key in memory.",
        Some(Place::Window) => "A window holds all the rows of one partition key.",
        Some(Place::Aggregation) => "A map-side GROUP BY has kept too many groups.",
        Some(Place::Writer) => "The task has a writer open for each partition, and each has its own buffers.",
        Some(Place::Join) => "A join holds all the rows of one key, from every side but the last.",
        Some(Place::Sorter) => "The sort buffer has left too little for the rest.",
        _ => "The stack does not tell what it held.",
    }
}

fn distributed(context: &Context) -> Vec<Fix> {
    let inserts = distribute_by::dynamic_inserts(context).into_iter().filter(|insert| !insert.is_arranged());
    let fixes: Vec<Fix> = inserts.map(|insert| context.offer(distribute_by::at(context, &insert))).collect();
    if fixes.is_empty() && context.case.tables.is_empty() {
        vec![advice("End the SELECT with DISTRIBUTE BY the partition columns")]
    } else {
        fixes
    }
}

fn less_heap(context: &Context, place: Option<Place>) -> Vec<Fix> {
    match place {
        Some(Place::Writer) => {
            [vec![context.set("hive.optimize.sort.dynamic.partition.threshold", "1")], distributed(context)].concat()
        }
        Some(Place::Aggregation) => {
            vec![context.set("hive.map.aggr.hash.percentmemory", "0.2"), context.set(MAP_SIDE_AGGREGATION.0, "false")]
        }
        Some(Place::Sorter) => vec![context.set(
            SORT_MEGABYTES.0,
            &(context.case.settings.number(SORT_MEGABYTES).unwrap_or(200) / 4).clamp(1, 100).to_string(),
        )],
        _ => vec![Fix::advice("Leave out or split the hot key: `check --probe` finds it", &[Assumption::Untested])],
    }
}

fn partitions(context: &Context, failure: &Failure) -> Vec<Fix> {
    let is_misplaced = |insert: &distribute_by::DynamicInsert| {
        let names = context.query.blocks[insert.block].outputs.iter().take(insert.first_partition_column);
        { names }.any(|own| insert.table.is_partition_column(&own.name))
    };
    let inserts = distribute_by::dynamic_inserts(context);
    let order = Fix::advice("Make sure that the partition columns come last in the SELECT", &[Assumption::Intent]);
    if inserts.iter().any(is_misplaced) {
        return vec![Fix::advice(
            "Move the partition columns to the end of the SELECT: they stand earlier",
            &[Assumption::Intent],
        )];
    }
    let seen = failure.figures().into_iter().filter(|&own| own != 20_004).max().unwrap_or(1_000);
    if seen >= FAR_TOO_MANY_PARTITIONS {
        return vec![order, Fix::advice("Partition by a coarser key", &[Assumption::Intent])];
    }
    let total = context.case.settings.number(MOST_PARTITIONS).unwrap_or(1_000).max(seen.saturating_mul(2)).to_string();
    let raised = decided(context, &[(MOST_PARTITIONS.0, &total), (MOST_PARTITIONS_PER_TASK.0, &total)]);
    // One task gets fewer partitions only if there are several tasks.
    let spreads = failure.message.contains("too many dynamic partitions") && context.total_weight() > 1 << 30;
    let spread = if spreads || context.case.tables.is_empty() { distributed(context) } else { Vec::new() };
    inserts.is_empty().then_some(order).into_iter().chain(spread).chain([raised]).collect()
}

fn strict_check(
    context: &Context,
    says: &dyn Fn(&str) -> bool,
) -> (&'static str, &'static str, &'static [&'static str], Vec<Fix>) {
    const MEANING: &str = "The server checks this before it runs anything.";
    let bypass = |key: &str| {
        let is_strict = context.case.settings.text("hive.mapred.mode") == Some("strict")
            || settings::line_of(context, "hive.mapred.mode").is_some();
        let values = [("hive.mapred.mode", "nonstrict"), (key, "false")];
        decided(context, &values[usize::from(!is_strict)..]).note("The check is there to protect the cluster.")
    };
    let intended = |title| Fix::advice(title, &[Assumption::Intent]);
    match () {
        _ if says("dynamic partition") => (
            "Dynamic partitions are refused in strict mode",
            MEANING,
            &[],
            vec![context.set("hive.exec.dynamic.partition.mode", "nonstrict")],
        ),
        _ if says("cartesian") => (
            "A cross product is refused",
            MEANING,
            &["cross-product"],
            vec![intended("Give the join a key"), bypass("hive.strict.checks.cartesian.product")],
        ),
        _ if says("order by") => {
            let edits = sort_by::full_sorts(context)
                .flat_map(|(branch, order)| [add_limit::after(order), sort_by::at(context, branch, order)]);
            let mut fixes: Vec<Fix> = edits.map(|edit| context.offer(edit)).collect();
            fixes.sort_by_key(Fix::safety);
            fixes.extend(fixes.is_empty().then(|| intended("Add a LIMIT")));
            (
                "An ORDER BY without a LIMIT is refused",
                MEANING,
                &[],
                [fixes, vec![bypass("hive.strict.checks.orderby.no.limit")]].concat(),
            )
        }
        _ if says("partition filter") => (
            "A scan without a partition filter is refused",
            MEANING,
            &["partition-filter-derived", "partition-filter-unprunable", "partition-filter-missing"],
            vec![intended("Filter the table's partition columns"), bypass("hive.strict.checks.no.partition.filter")],
        ),
        _ => ("A strict check refuses the statement", MEANING, &[], vec![intended("Change what the message names")]),
    }
}
