//! The blocks of a document, in Markdown and in HTML.

use itertools::Itertools;

use crate::text;

pub enum Block {
    /// With its level, and a class for its colour.
    Heading(usize, &'static str, String),
    Paragraph(String),
    Code(&'static str, String),
    /// The first row is the heading.
    Table(Vec<Vec<String>>),
}

pub fn markdown(block: &Block) -> String {
    let escaped = |text: &str| -> String {
        text::one_line(text)
            .chars()
            .flat_map(|c| "\\`*_[]<>|#&~!$".contains(c).then_some('\\').into_iter().chain([c]))
            .collect()
    };
    match block {
        Block::Heading(level, _, text) => format!("{} {}\n", "#".repeat(*level), escaped(text)),
        Block::Paragraph(text) => escaped(text) + "\n",
        Block::Code(language, code) => {
            let code = text::printable(code);
            let fence = "`".repeat(code.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            format!("{fence}{language}\n{code}\n{fence}\n")
        }
        Block::Table(rows) => {
            // Spaces that indent a tree would collapse.
            let mut lines = rows
                .iter()
                .map(|row| row.iter().map(|cell| escaped(cell).replace("  ", "\u{a0}\u{a0}")).join(" | "))
                .collect_vec();
            lines.insert(1, rows[0].iter().map(|_| "---").join(" | "));
            lines.iter().map(|line| format!("| {line} |\n")).collect()
        }
    }
}

pub fn html(block: &Block) -> String {
    let escaped = |text: &str| html_escape::encode_quoted_attribute(&text::printable(text)).into_owned();
    match block {
        Block::Heading(level, class, text) => format!("<h{level} class=\"{class}\">{}</h{level}>\n", escaped(text)),
        Block::Paragraph(text) => format!("<p>{}</p>\n", escaped(text)),
        Block::Code("diff", code) => {
            let line = |line: &str| match line.chars().next() {
                Some('+') => format!("<ins>{}</ins>", escaped(line)),
                Some('-') => format!("<del>{}</del>", escaped(line)),
                _ => escaped(line),
            };
            format!("<pre>{}</pre>\n", code.lines().map(line).join("\n"))
        }
        Block::Code(_, code) => format!("<pre>{}</pre>\n", escaped(code)),
        Block::Table(rows) => {
            let row = |(index, row): (usize, &Vec<String>)| {
                let tag = if index == 0 { "th" } else { "td" };
                let cell = |cell: &String| {
                    // A long label wraps beside its rails, and not under them.
                    let label = cell.trim_start_matches(['│', '├', '└', ' ']);
                    match label.contains(' ') && label.len() > 16 {
                        true => format!(
                            "<{tag}><div><b>{}</b><span>{}</span></div></{tag}>",
                            &cell[..cell.len() - label.len()],
                            escaped(label)
                        ),
                        false => format!("<{tag}>{}</{tag}>", escaped(cell)),
                    }
                };
                format!("<tr>{}</tr>\n", row.iter().map(cell).join(""))
            };
            format!("<section><table>\n{}</table></section>\n", rows.iter().enumerate().map(row).join(""))
        }
    }
}
