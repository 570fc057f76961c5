//! Which queries of two scripts are held against each other.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::evidence::Case;
use crate::evidence::settings::{leaves_rows_alone, leaves_writes_alone};
use crate::syntax::classify::Class;
use crate::syntax::script::{Script, Statement};
use crate::syntax::token::{significant, squeeze};

/// The numbers of the queries to run, or why the scripts can't be compared.
///
/// Queries pair up in order. One that is the same in both, under the same settings, needs no run unless all are.
pub fn queries_to_compare(old: &Script, new: &Script) -> Result<Vec<usize>, String> {
    let [old_steps, new_steps] = [old, new].map(steps);
    if old_steps.len() != new_steps.len() {
        return Err(format!(
            "the old script has {}, and the new one {}; they are compared in pairs",
            crate::text::counted(old_steps.len() as u64, "SELECT or INSERT statement"),
            new_steps.len()
        ));
    }
    if !old.queries().map(Statement::is_explained_write).eq(new.queries().map(Statement::is_explained_write)) {
        return Err("one script runs a write that the other only explains".to_owned());
    }
    if unplanned(old) != unplanned(new) {
        return Err("the scripts differ in a statement that is never run here, such as DDL or LOAD".to_owned());
    }
    let changed = old_steps.iter().zip(&new_steps).positions(|(old, new)| old != new).collect_vec();
    let [old_states, new_states] = [old, new].map(states);
    let shared = old_states.iter().zip(&new_states).take_while(|(old, new)| old == new).count();
    let first_unshared =
        [old_states.get(shared), new_states.get(shared)].into_iter().flatten().map(|(query, _)| *query).min();
    let changed =
        changed.into_iter().merge(first_unshared.unwrap_or(old_steps.len())..old_steps.len()).dedup().collect_vec();
    Ok(if changed.is_empty() { (0..old_steps.len()).collect() } else { changed })
}

/// The keys of the settings under which only one of two queries runs. Any other statement of a session counts as an empty key.
pub fn settings_changed(before: &Case, after: &Case) -> Vec<String> {
    let state = |case: &Case| {
        let script = case.parsed_script();
        let earlier = script.queries().nth(case.query).into_iter().flat_map(|query| script.before(query));
        let entry = |own: &Statement| match own.assignment() {
            Some((key, value)) => ((key.to_owned(), String::new()), value.to_owned()),
            None if significant(&own.sql.text).next().is_some_and(|own| own.is_any(&["set", "reset"])) => {
                // What it takes back, or is taken back by, depends on its place.
                let overruled = script.before(own).filter(|own| own.shapes_session()).map(|own| squeeze(&own.sql.text));
                ((squeeze(&own.sql.text), String::new()), { overruled }.join(";"))
            }
            None => ((String::new(), squeeze(&own.sql.text)), String::new()),
        };
        earlier.filter(|own| own.shapes_session()).map(entry).collect::<BTreeMap<_, _>>()
    };
    let (old, new) = (state(before), state(after));
    old.keys()
        .chain(new.keys())
        .filter(|key| old.get(*key) != new.get(*key))
        .map(|(key, _)| key.clone())
        .unique()
        .collect()
}

/// Whether the sessions of two queries differ in nothing that could change a row.
pub fn differ_in_steering_alone(before: &Case, after: &Case) -> bool {
    settings_changed(before, after).iter().all(|key| leaves_rows_alone(key))
}

fn steps(script: &Script) -> Vec<String> {
    script.queries().map(|query| squeeze(&query.sql.text)).collect()
}

fn states(script: &Script) -> Vec<(usize, String)> {
    placed(script, Statement::shapes_session)
}

/// They come with the settings that could shape a table which one of them makes.
fn unplanned(script: &Script) -> Vec<(usize, String)> {
    let creates = |own: &&Statement| {
        own.class == Class::Other && significant(&own.sql.text).next().is_some_and(|own| own.is("create"))
    };
    let last = script.statements.iter().rfind(creates).map(|own| own.index);
    let shapes =
        |own: &Statement| own.shapes_session() && !own.assignment().is_some_and(|(key, _)| leaves_writes_alone(key));
    placed(script, |own| matches!(own.class, Class::Other | Class::Metadata) || (Some(own.index) < last && shapes(own)))
}

/// Statements of one kind, each with the number of queries before it.
fn placed(script: &Script, wanted: impl Fn(&Statement) -> bool) -> Vec<(usize, String)> {
    let mut queries = 0;
    let place = |statement: &Statement| {
        queries += usize::from(statement.has_plan());
        wanted(statement).then(|| (queries, squeeze(&statement.sql.text)))
    };
    script.statements.iter().filter_map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changed_is_run() {
        let compared = |new: &str| {
            let [old, new] = ["SELECT 1; SELECT 2; SELECT 3", new].map(|text| Script::new(text, &Default::default()));
            queries_to_compare(&old, &new).ok()
        };
        assert_eq!(compared("SELECT 1; SELECT  2 /* two */; SELECT 3"), Some(vec![0, 1, 2]));
        assert_eq!(compared("SELECT 1; SELECT 1 + 1; SELECT 3"), Some(vec![1]));
        assert_eq!(compared("SELECT 1; USE other; SELECT 2; SELECT 3"), Some(vec![1, 2]));
        assert_eq!(compared("SELECT 1; SELECT 2"), None);
        assert_eq!(compared("SELECT 1; SELECT 2; SELECT 3; DROP TABLE t"), None);
    }
}
