//! What a replay can't show. Two scripts are compared only where they are alike in all of that.

use itertools::Itertools;

use super::{Content, Flow, Step, Surroundings};
use crate::syntax::ast::qualified;
use crate::syntax::classify::Class;
use crate::syntax::definition::Definition;
use crate::syntax::quote;
use crate::syntax::script::{Script, Statement};
use crate::syntax::token::{Kind, significant, spelled};
use crate::text::unqualified;

impl Flow {
    /// The statements that are never run, such as those on views, or whose outcome no copy shows. The error says why a replay would mislead.
    pub fn unrun(&self, script: &Script, around: &Surroundings) -> Result<Vec<String>, String> {
        let mentions = |word: &str| self.steps.iter().any(|step| step.body.text.sql.to_lowercase().contains(word));
        let mut unrun = Vec::new();
        for (statement, step) in script.statements.iter().zip(&self.steps) {
            let text = &step.body.text;
            let is_own = |name: &[String]| {
                let name = qualified(name, &step.body.database);
                self.lives.iter().any(|life| life.name == name && life.created.is_some_and(|own| own < statement.index))
            };
            let is_unrun = match &text.definition {
                _ if statement.is_explained_write() => {
                    return Err(format!("line {} only explains its write", step.line));
                }
                Some(Definition::Database(_)) if mentions("current_database") => {
                    return Err(format!("line {} makes a database, whose name the script reads", step.line));
                }
                Some(Definition::Database(_)) => true,
                Some(Definition::View { .. }) => {
                    unrun.extend(self.under_view(statement.index, step)?);
                    true
                }
                Some(Definition::Drop(name)) => {
                    let name = qualified(name, &step.body.database);
                    let is_view = |own: &Step| {
                        matches!(own.body.text.definition, Some(Definition::View { .. })) && own.changes.contains(&name)
                    };
                    text.words.contains("view")
                        || self.steps.iter().any(is_view)
                        || around.tables.get(&name).is_some_and(|own| own.is_view())
                        || mentions("ignorenonexistent")
                }
                Some(Definition::Upkeep(name)) => !is_own(name) || text.words.contains("alter"),
                // A copy has no empty partitions, and none in a folder of its own.
                Some(Definition::Alter(name) | Definition::Clear(name, _)) => {
                    !is_own(name) && text.words.contains("alter") && text.words.contains("partition")
                }
                _ => statement.class == Class::Metadata,
            };
            unrun.extend(is_unrun.then(|| spelled(&text.sql)));
        }
        // A table that is made anew may lie in another folder than it did.
        let remade = self
            .lasting()
            .filter(|(name, version)| around.tables.contains_key(*name) && self.life_of(*version).created.is_some());
        unrun.extend(remade.map(|(name, _)| format!("{name} is made anew")));
        Ok(unrun)
    }

    /// The temporary tables that a view names, which Hive refuses.
    fn under_view(&self, statement: usize, view: &Step) -> Result<Vec<String>, String> {
        let names = |table: &str| view.body.text.words.contains(unqualified(table));
        let redefines = |step: &&Step| {
            matches!(
                step.body.text.definition,
                Some(Definition::Table(_) | Definition::Alter(_) | Definition::Rename { .. })
            ) && step.changes.iter().any(|own| names(own))
        };
        // Hive spells out a star as it makes the view.
        if let Some(later) = self.steps[statement..].iter().find(redefines).filter(|_| view.body.text.sql.contains('*'))
        {
            return Err(format!("line {} redefines a table that the view of line {} reads", later.line, view.line));
        }
        let is_there = |created: Option<usize>, dropped: Option<usize>| {
            created < Some(statement) && dropped.is_none_or(|own| own > statement)
        };
        let temporary = self
            .lives
            .iter()
            .filter(|life| life.is_temporary && names(&life.name) && is_there(life.created, life.dropped));
        Ok(temporary.map(|life| life.name.clone()).collect())
    }

    /// The statements whose results a replay stores in another way than the script: exports, and with `temporarily` the lasting
    /// tables that it makes.
    pub fn stored_otherwise<'s>(&self, script: &'s Script, temporarily: bool) -> Vec<&'s Statement> {
        let lasting = self
            .lasting()
            .filter(|(_, version)| temporarily && !matches!(self.versions[*version].content, Content::View { .. }));
        let exports = self.steps.iter().positions(|step| exports(step).next().is_some());
        exports
            .chain(lasting.filter_map(|(_, version)| self.life_of(version).created))
            .map(|own| &script.statements[own])
            .collect()
    }

    /// The folders that the script names for its own files, each with its table if it has one.
    pub fn folders(&self) -> Vec<(Option<String>, String)> {
        let of_step = |step: &Step| {
            let path = |sql: &str| {
                significant(sql).find(|token| token.kind == Kind::String).map(|token| quote::unquote(token.text))
            };
            let own = step.creation().and_then(|own| {
                Some((Some(qualified(&own.name, &step.body.database)), path(own.location?.of(&step.body.text.sql))?))
            });
            own.into_iter().chain(exports(step).filter_map(|target| Some((None, path(target)?)))).collect_vec()
        };
        self.steps.iter().flat_map(of_step).collect()
    }
}

fn exports(step: &Step) -> impl Iterator<Item = &str> {
    let targets = step.body.text.tree.iter().flat_map(|tree| &tree.branches).flat_map(|branch| &branch.target);
    targets.filter(|own| own.is_directory).map(|own| own.span.of(&step.body.text.sql))
}

/// Whether one folder is the other, or lies within it. A path without a file system may be on any.
pub fn overlap(folders: [&str; 2]) -> bool {
    let [a, b] = folders.map(|folder| {
        let rest = folder.split_once(':').map_or(folder, |(_, rest)| rest);
        let (host, path) = rest.strip_prefix("//").and_then(|rest| rest.split_once('/')).unwrap_or(("", rest));
        (host, std::path::Path::new(path.trim_start_matches('/')))
    });
    (a.0 == b.0 || a.0.is_empty() || b.0.is_empty()) && (a.1.starts_with(b.1) || b.1.starts_with(a.1))
}

#[cfg(test)]
mod tests {
    use super::overlap;

    #[test]
    fn folders_overlap_however_they_are_spelled() {
        let pairs = [
            ["hdfs://nn:8020/w/t", "/w/t/"],
            ["file:/w/t/dt=1", "file:///w/t"],
            ["/w/t", "/w/t2"],
            ["s3://a/t", "s3://b/t"],
        ];
        assert_eq!(pairs.map(overlap), [true, true, false, false]);
    }
}
