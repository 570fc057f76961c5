//! The results of a suite as a Markdown table, and their totals.

use itertools::Itertools;

use crate::measure::{Measured, SLOW_SECONDS, Verdict};

/// What is left above the floor counts as at least this, so that noise can't make a gain huge.
const LEAST_SECONDS: f64 = 0.2;

fn gain(measured: &Measured) -> f64 {
    if measured.verdict == Verdict::SameAnswer { measured.before.seconds / measured.after.seconds } else { 1.0 }
}

fn gain_above_floor(measured: &Measured) -> f64 {
    let above = |seconds: f64| (seconds - measured.floor).max(LEAST_SECONDS);
    if measured.verdict == Verdict::SameAnswer {
        above(measured.before.seconds) / above(measured.after.seconds)
    } else {
        1.0
    }
}

pub fn row(measured: &Measured) -> String {
    let Measured { name, verdict, before, after, floor, tuning_seconds, kept, .. } = measured;
    format!(
        "| {name} | {verdict:?} | {:.1} | {:.1} | {:.1} | {:.1} | {floor:.1} | {:.1} | {:.1} | {tuning_seconds:.0} | {} |",
        before.seconds,
        after.seconds,
        before.cpu_seconds,
        after.cpu_seconds,
        gain(measured),
        gain_above_floor(measured),
        kept.join(", ")
    )
}

pub fn of(suite: &str, all: &[Measured]) -> String {
    const HEADER: &str = "| Query | Verdict | Before, s | After, s | CPU before | CPU after | Floor | Gain | Above the floor | Tuning, s | Kept |";
    let is_left_out = |own: &&Measured| matches!(own.verdict, Verdict::NoRows | Verdict::TooLong | Verdict::Quick);
    let (left_out, results): (Vec<_>, Vec<_>) = all.iter().partition(is_left_out);
    let left_out = left_out.iter().counts_by(|own| format!("{:?}", own.verdict));
    let count = |verdict| results.iter().filter(|measured| measured.verdict == verdict).count();
    let totals = |title: &str, gain: fn(&Measured) -> f64| {
        let gains = || results.iter().copied().map(gain);
        format!(
            "{title}: {} at least 2× faster, {} more than 10% slower, geometric mean {:.2}×",
            gains().filter(|&gain| gain >= 2.0).count(),
            gains().filter(|&gain| gain < 1.0 / 1.1).count(),
            (gains().map(f64::ln).sum::<f64>() / results.len() as f64).exp()
        )
    };
    let slow = results.iter().filter(|own| own.before.seconds >= SLOW_SECONDS).map(|own| gain(own).ln()).collect_vec();
    let places = results.iter().filter_map(|own| own.place_of_winner).collect_vec();
    // The original's first run counts as one.
    let runs = |own: &&Measured| 1.0 + own.race_seconds / own.before.seconds;
    let races = results.iter().map(runs).sorted_by(f64::total_cmp).collect_vec();
    let search = format!(
        "Of {SLOW_SECONDS} s or more: {}, geometric mean {:.2}×\nThe winner was among the first three raced in {} of {}, and the median search took {:.1} runs",
        slow.len(),
        (slow.iter().sum::<f64>() / slow.len().max(1) as f64).exp(),
        places.iter().filter(|&&place| place <= 3).count(),
        places.len(),
        races.get(races.len() / 2).unwrap_or(&0.0)
    );
    format!(
        "{HEADER}\n{}|\n{}\n\n{suite}: {} queries, {} rewritten, {} changed answers, {} failed\n{}\n{}\n{search}\nLeft out: {left_out:?}\n",
        "|---".repeat(11),
        results.iter().copied().map(row).join("\n"),
        results.len(),
        count(Verdict::SameAnswer),
        count(Verdict::ChangedAnswer),
        count(Verdict::Failed),
        totals("In all", gain),
        totals("Above the floor", gain_above_floor)
    )
}
