//! SELECT, INSERT, multi-insert and CREATE TABLE AS.

use super::{Parsed, Parser};
use crate::syntax::ast::{Branch, Target, Tree};

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Parsed<Tree> {
        if self.peek(0).is_any(&["update", "delete", "merge"]) {
            return self.change();
        }
        if self.eat("create") {
            self.skip_to_query()?;
            let target = Some(Target { span: self.since(self.tokens[0].span.start), ..Target::default() });
            return Ok(Tree { with: None, branches: vec![Branch { target, query: self.query()? }], change: None });
        }
        let with = self.with()?;
        let from = if self.at("from") { Some(self.from()?.into()) } else { None };
        if !self.at("insert") {
            self.next = 0;
            return Ok(Tree {
                with: None,
                branches: vec![Branch { target: None, query: self.query()? }],
                change: None,
            });
        }
        let mut branches = Vec::new();
        while self.at("insert") {
            let target = Some(self.target()?);
            branches.push(Branch { target, query: self.query_from(from.clone())? });
        }
        Ok(Tree { with, branches, change: None })
    }

    /// Past the DDL of CREATE TABLE AS, in which `STORED AS ORC` also holds an AS.
    pub(super) fn skip_to_query(&mut self) -> Parsed<()> {
        loop {
            self.skip_until(&["as"]);
            self.expect("as")?;
            if self.at_query(0) || self.at("(") {
                return Ok(());
            }
        }
    }

    fn target(&mut self) -> Parsed<Target> {
        let (start, mut target) = (self.start(), Target::default());
        if self.eat_any(&["insert overwrite local directory", "insert overwrite directory"]).is_some() {
            self.skip_until(&["select"]);
            return Ok(Target { span: self.since(start), is_directory: true, ..target });
        }
        let Some(opening) = self.eat_any(&["insert overwrite table", "insert into table", "insert into"]) else {
            return self.stuck();
        };
        let name_start = self.start();
        (target.overwrites, target.table) = (opening.contains("overwrite"), self.table_name()?);
        target.table_span = self.since(name_start);
        if self.eat("partition") {
            let column = |p: &mut Self| {
                let name = p.name()?;
                Ok(if p.eat("=") { Some((name, p.expr()?.span)) } else { None })
            };
            (target.static_partitions, target.partition_values) =
                self.bracketed(|p| p.separated(",", column))?.into_iter().flatten().unzip();
        }
        (target.if_not_exists, target.columns) = (self.eat("if not exists"), self.optional_names()?);
        Ok(Target { span: self.since(start), ..target })
    }
}
