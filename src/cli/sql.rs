//! `hivetune sql`: the one command that runs the user's own writes.

use anyhow::{Context, Result, ensure};
use hiveserver2_thrift::{Column, Event, Row, Session, Statement};
use itertools::Itertools;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use unicode_width::UnicodeWidthStr;

use super::args::{self, Input, RowFormat};
use super::connection::variables;
use super::{cancel_on_signals, print, print_json, print_to_reader};
use crate::config::Config;
use crate::hive::Problem;
use crate::syntax::classify::is_read_only;
use crate::syntax::script::Script;
use crate::syntax::token::blank_comments;
use crate::text;

pub async fn run(args: args::Sql, config: &Config) -> Result<u8> {
    let (url, read_only) = args.connection.resolve(config)?;
    let mut sources = Input { files: args.connection.init.clone(), ..Input::default() }.sources()?;
    sources.extend(args.input.required()?);
    let (mut known, mut work) = (variables(&url), Vec::new());
    for source in &sources {
        crate::debug_log::withhold_secrets_of(&source.text, &known);
        let script = Script::as_written(&source.text, &known);
        for written in script.statements.into_iter().filter(|statement| !statement.sql.text.starts_with('!')) {
            let (line, _) = crate::syntax::position(&source.text, written.span.start);
            ensure!(
                !read_only || is_read_only(&written.sql.text),
                "{}: line {}: this may write, and the connection is read-only; nothing was run",
                source.name,
                line + 1
            );
            // What was checked must be what runs, so a read-only statement is substituted here and not on the server.
            let mut statement = Statement::new(if read_only {
                written.sql.text.clone()
            } else {
                blank_comments(written.span.of(&source.text))
            });
            statement.overlay.extend(read_only.then(|| ("hive.variable.substitute".to_owned(), "false".to_owned())));
            work.push((source, written, statement));
        }
        known = script.variables;
    }
    let cancel = cancel_on_signals()?;
    let mut session = cancel.run_until_cancelled(Session::connect(&url)).await.context("cancelled")??;
    let (mut results, mut outcome) = (Vec::new(), Ok(()));
    for (source, written, statement) in work {
        match execute(&mut session, &statement, args.format, &cancel).await {
            Ok(result) => results.extend(result),
            Err(error) => {
                let located = Problem::locate(error, &written, Some(0));
                outcome = Err(Problem::in_source(located, &source.name, &source.text));
                break;
            }
        }
    }
    session.close().await;
    if args.format == RowFormat::Json {
        print_json(&json!({"version": 1, "results": results}))?;
    }
    outcome.map(|()| 0)
}

/// Prints rows as they come, except for JSON, which is one document.
async fn execute(
    session: &mut Session,
    statement: &Statement,
    format: RowFormat,
    cancel: &CancellationToken,
) -> Result<Option<Value>> {
    let (mut columns, mut kept, mut widths, mut wanted) = (None::<Vec<Column>>, Vec::new(), None, Ok(true));
    let stop = cancel.child_token();
    let mut observe = |event| match (event, &columns) {
        (Event::Columns(described), _) => columns = Some(described),
        (Event::Rows(rows), _) if format == RowFormat::Json => kept.extend(rows),
        (Event::Rows(rows), Some(columns)) if !stop.is_cancelled() => {
            wanted = print_to_reader(&render(format, columns, &rows, &mut widths));
            if !matches!(wanted, Ok(true)) {
                stop.cancel();
            }
        }
        _ => {}
    };
    let outcome = session.run(statement, &stop, &mut observe).await;
    if !wanted? {
        return Ok(None);
    }
    outcome?;
    let Some(columns) = columns else { return Ok(None) };
    if format != RowFormat::Json {
        return print(&render(format, &columns, &[], &mut widths)).map(|()| None);
    }
    let cell = |(cell, column): (Option<String>, &Column)| match (cell, column.type_name) {
        (Some(text), "tinyint" | "smallint" | "int" | "bigint" | "float" | "double" | "boolean") => {
            text.parse().unwrap_or(Value::String(text))
        }
        (cell, _) => json!(cell),
    };
    let rows = kept.into_iter().map(|row| row.into_iter().zip(&columns).map(cell).collect_vec()).collect_vec();
    let columns = columns.iter().map(|column| json!({"name": column.name, "type": column.data_type})).collect_vec();
    Ok(Some(json!({"columns": columns, "rows": rows})))
}

/// The first batch sets the widths, and gets the heading.
fn render(format: RowFormat, columns: &[Column], rows: &[Row], widths: &mut Option<Vec<usize>>) -> String {
    let escape = |c: char| match c {
        '\\' if format == RowFormat::Tsv => "\\\\".to_owned(),
        _ if text::is_unsafe(c) => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    let cell = |cell: Option<&str>| cell.map_or("NULL".to_owned(), |cell| cell.chars().map(escape).collect());
    let heading = widths.is_none().then(|| columns.iter().map(|column| cell(Some(&column.name))).collect_vec());
    let mut lines: Vec<Vec<String>> = heading
        .iter()
        .cloned()
        .chain(rows.iter().map(|row| row.iter().map(|value| cell(value.as_deref())).collect()))
        .collect();
    let widest = |column: usize| lines.iter().filter_map(|line| Some(line.get(column)?.width())).max().unwrap_or(0);
    let widths = widths.get_or_insert_with(|| (0..columns.len()).map(widest).collect());
    if format == RowFormat::Tsv {
        return lines.iter().map(|line| line.join("\t") + "\n").collect();
    }
    if heading.is_some() {
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    }
    let aligned = |line: &Vec<String>| {
        line.iter().zip(&*widths).map(|(cell, &width)| text::pad(cell, width.max(cell.width()))).join("  ")
    };
    lines.iter().map(|line| aligned(line).trim_end().to_owned() + "\n").collect()
}
