//! Generates queries and scripts, takes every fix that claims to keep their rows, and has Hive run both versions.
//!
//! `HIVETUNE_CASES=1000 cargo test --test live differential -- --nocapture` runs that many in which a fix fired.

mod daily;
mod grammar;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use grammar::Derivation;
use itertools::Itertools;

use crate::hive::{hive, is_hive_3};
use crate::referee::{Claim, Referee};

const USUAL_CASES: u64 = 24;
/// From so many cases on, every rewrite that can claim the same rows must have fired.
const THOROUGH: u64 = 1_000;
const BATCH: u64 = 12;
const MOST_IDLE_BATCHES: u64 = 10;
const MOST_SHRINKING_STEPS: usize = 8;
/// These say that they change rows, or rest on a fact that no probe can test. The last takes an Iceberg table.
const NEVER_CLAIMING: [&str; 7] = [
    "add-limit",
    "bracket-or",
    "newest-partition",
    "not-exists",
    "outer-join-filtered",
    "respell-date",
    "hidden-partition",
];

#[derive(Default)]
struct Tally {
    cases: u64,
    fired: BTreeMap<String, usize>,
    faults: Vec<String>,
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// Probes are slow, so the grammar marks the cases that need them.
fn wants_probes(case: &Derivation) -> bool {
    case.script.contains("/* probe */")
}

fn shrunk(referee: &mut Referee, mut case: Derivation, rewrite: &str, mut report: String) -> String {
    let (mut steps, mut next) = (setting("HIVETUNE_SHRINK").map_or(MOST_SHRINKING_STEPS, |own| own as usize), 0);
    while let Some(plainer) = { case.plainer().nth(next) }.filter(|_| steps > 0) {
        let claims = referee.claims(&[&plainer.script], wants_probes(&plainer)).concat();
        let claims: Vec<Claim> = claims.into_iter().filter(|claim| claim.rewrite == rewrite).collect();
        match referee.refute(&plainer.script, &claims).and_then(|mut wrong| wrong.pop()) {
            Some((_, own)) => (case, report) = (plainer, own),
            None => next += 1,
        }
        steps -= 1;
    }
    report
}

fn work(next_seed: &AtomicU64, tally: &Mutex<Tally>, wanted: u64) {
    let hive = hive();
    let mut referee = Referee::new(&hive);
    for batch in (1..).take_while(|_| tally.lock().unwrap().cases < wanted) {
        assert!(batch < MOST_IDLE_BATCHES || tally.lock().unwrap().cases > 0, "no fix fires on these kinds of case");
        let first = next_seed.fetch_add(BATCH, Ordering::Relaxed);
        let (probed, plain): (Vec<_>, Vec<_>) = (first..first + BATCH)
            .map(|seed| (seed, Derivation::of_seed(seed)))
            .partition(|(_, case)| wants_probes(case));
        for (cases, probes) in [(probed, true), (plain, false)].into_iter().filter(|(cases, _)| !cases.is_empty()) {
            let claims = referee.claims(&cases.iter().map(|(_, case)| case.script.as_str()).collect_vec(), probes);
            for ((seed, case), claims) in cases.into_iter().zip(claims).filter(|(_, claims)| !claims.is_empty()) {
                let Some(wrong) = referee.refute(&case.script, &claims) else { continue };
                let describe = |(claim, report): (Claim, String)| {
                    format!(
                        "Seed {seed}, {}:\n{}",
                        claim.rewrite,
                        shrunk(&mut referee, case.clone(), &claim.rewrite, report)
                    )
                };
                let faults =
                    wrong.into_iter().unique_by(|(claim, _)| claim.rewrite.clone()).map(describe).collect_vec();
                faults.iter().for_each(|fault| println!("{fault}\n"));
                let mut tally = tally.lock().unwrap();
                tally.cases += 1;
                tally.faults.extend(faults);
                claims.into_iter().for_each(|claim| *tally.fired.entry(claim.rewrite).or_default() += 1);
            }
        }
        println!("{} cases so far, up to seed {}", tally.lock().unwrap().cases, first + BATCH);
    }
}

fn rewrites() -> Vec<String> {
    let id = regex::Regex::new(r#"Rewrite \{\s*id: "([a-z-]+)""#).unwrap();
    let (mut pending, mut ids) = (vec![crate::support::in_project("src/rewrite")], Vec::new());
    while let Some(path) = pending.pop() {
        pending.extend(std::fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        ids.extend(
            id.captures_iter(&std::fs::read_to_string(&path).unwrap_or_default()).map(|found| found[1].to_owned()),
        );
    }
    ids
}

#[test]
fn no_fix_that_claims_the_same_rows_gives_others() {
    // The grammar's cases use what Hive 4 has added.
    if is_hive_3() {
        return;
    }
    let wanted = setting("HIVETUNE_CASES").unwrap_or(USUAL_CASES);
    let (next_seed, tally) = (AtomicU64::new(setting("HIVETUNE_SEED").unwrap_or(0)), Mutex::new(Tally::default()));
    std::thread::scope(|scope| {
        (0..if wanted > USUAL_CASES { 2 } else { 1 }).for_each(|_| _ = scope.spawn(|| work(&next_seed, &tally, wanted)))
    });
    let Tally { cases, fired, faults } = tally.into_inner().unwrap();
    let silent = rewrites()
        .into_iter()
        .filter(|id| !fired.contains_key(id) && !NEVER_CLAIMING.contains(&id.as_str()))
        .collect_vec();
    fired.iter().for_each(|(rewrite, count)| println!("{count:>5} {rewrite}"));
    println!(
        "{cases} cases, {} fixes, {} differences. Never fired: {silent:?}",
        fired.values().sum::<usize>(),
        faults.len()
    );
    assert!(faults.is_empty(), "each difference is printed above");
    assert!(wanted < THOROUGH || silent.is_empty(), "the grammar has no case for {silent:?}");
}
