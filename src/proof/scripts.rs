//! Which queries of two scripts are held against each other.

use itertools::Itertools;

use crate::syntax::classify::Class;
use crate::syntax::script::{Script, Statement};
use crate::syntax::token::squeeze;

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

fn steps(script: &Script) -> Vec<String> {
    script.queries().map(|query| squeeze(&query.sql.text)).collect()
}

fn states(script: &Script) -> Vec<(usize, String)> {
    placed(script, Statement::shapes_session)
}

fn unplanned(script: &Script) -> Vec<(usize, String)> {
    placed(script, |statement| statement.class == Class::Other)
}

/// Statements of one kind, each with the number of queries before it.
fn placed(script: &Script, wanted: fn(&Statement) -> bool) -> Vec<(usize, String)> {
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
