//! UPDATE, DELETE and MERGE, each as the SELECT that finds its rows.

use super::{Parsed, Parser};
use crate::syntax::Span;
use crate::syntax::ast::{
    Action, Branch, Expr, From, Item, Join, Kind, Query, Relation, Select, Target, Term, Tree, When,
};

impl Parser<'_> {
    pub(super) fn change(&mut self) -> Parsed<Tree> {
        let start = self.start();
        let Some(opening) = self.eat_any(&["update", "delete from", "merge into"]) else { return self.stuck() };
        let (keywords, table_start) = (self.since(start), self.start());
        let mut sources = vec![self.source(table_start, Join::Inner)?];
        let Relation::Table { name } = sources[0].relation.clone() else { return self.stuck() };
        let table_span = sources[0].relation_span;
        let all = Expr { span: Span::at(table_start), kind: Kind::Star(Some(sources[0].alias.clone())), args: vec![] };
        let (mut values, mut cases) = (vec![all], Vec::new());
        match opening {
            "update" => cases.push(When { condition: None, action: self.assignments(&mut values)? }),
            "delete from" => cases.push(When { condition: None, action: Action::Delete }),
            _ => {
                let using = self.start();
                self.expect("using")?;
                let mut source = self.source(using, Join::Inner)?;
                source.on = self.expr_after("on")?;
                source.span = self.since(using);
                while self.at("when") {
                    cases.push(self.when(&mut values)?);
                }
                if cases.iter().any(|case| matches!(case.action, Action::Insert(..))) {
                    source.join = Join::Right;
                }
                sources.push(source);
            }
        }
        let filter = if sources.len() == 1 { self.expr_after("where")? } else { None };
        let (span, from) = (self.since(start), sources[0].span.to(sources[sources.len() - 1].span));
        let select = Select {
            span,
            items: values.into_iter().map(|expr| Item { span: expr.span, expr, alias: None }).collect(),
            from: Some(From { span: from, sources }.into()),
            filter,
            ..Select::default()
        };
        let target = Some(Target { span: keywords, table: name, table_span, ..Target::default() });
        let query = Query { span, terms: vec![Term::Select(Box::new(select))], ..Query::default() };
        Ok(Tree { with: None, branches: vec![Branch { target, query }], change: Some(cases) })
    }

    fn when(&mut self, values: &mut Vec<Expr>) -> Parsed<When> {
        if self.eat_any(&["when matched", "when not matched"]).is_none() {
            return self.stuck();
        }
        let condition = self.expr_after("and")?.map(|condition| values.push_mut(condition).span);
        let action = match self.eat_any(&["then update", "then delete", "then insert"]) {
            Some("then update") => self.assignments(values)?,
            Some("then delete") => Action::Delete,
            Some(_) => {
                let columns = self.optional_names()?;
                self.expect("values")?;
                let cells = self.bracketed(|p| p.separated(",", |p| Ok(values.push_mut(p.expr()?).span)))?;
                Action::Insert(columns, cells)
            }
            None => return self.stuck(),
        };
        Ok(When { condition, action })
    }

    fn assignments(&mut self, values: &mut Vec<Expr>) -> Parsed<Action> {
        self.expect("set")?;
        let assignment = |p: &mut Self| {
            let column = p.table_name()?.pop().unwrap_or_default();
            p.expect("=")?;
            Ok((column, values.push_mut(p.expr()?).span))
        };
        self.separated(",", assignment).map(Action::Update)
    }
}
