//! The ways in which people save and paste one output.

use itertools::Itertools;

const BEFORE: &str = "Connecting to jdbc:hive2://host:10000\n0: jdbc:hive2://host:10000> explain select a,\n. . . . . . . .>   b from t;\n\
    INFO  : Compiling command(queryId=hive_1): explain select a,\n  b from t\nINFO  : OK\n";
const AFTER: &str = "57 rows selected (0.4 seconds)\n0: jdbc:hive2://host:10000> \n";

pub fn all(clean: &str) -> Vec<(&'static str, Vec<u8>)> {
    let rows = clean.lines().map(|line| line.split('\t').collect_vec()).collect_vec();
    let is_description = clean.contains("col_name") || clean.contains("# Detailed");
    let heading = if is_description { vec!["col_name", "data_type", "comment"] } else { vec!["Explain"] };
    let cells = |row: &Vec<&str>| {
        if is_description { row.iter().map(|cell| cell.to_string()).collect_vec() } else { vec![row.join("\t")] }
    };
    let framed = |row: &Vec<&str>| format!("| {} |\n", cells(row).iter().map(|cell| format!("{cell:50}")).join(" | "));
    let border = format!("+{}+\n", heading.iter().map(|_| "-".repeat(52)).join("+"));
    let table = rows
        .chunks(100)
        .map(|page| format!("{border}{}{border}{}", framed(&heading), page.iter().map(framed).join("")))
        .join("")
        + &border;
    let separated = |separator: &str, quote: &str| {
        let cell = |cell: String| {
            if cell.contains([',', '"']) && !quote.is_empty() {
                format!("{quote}{}{quote}", cell.replace(quote, &quote.repeat(2)))
            } else {
                cell
            }
        };
        [&heading].into_iter().chain(&rows).map(|row| cells(row).into_iter().map(cell).join(separator) + "\n").join("")
    };
    let indented = |text: &str| text.lines().map(|line| format!("    {line}\n")).join("");
    let forms = [
        ("CRLF", clean.replace('\n', "\r\n")),
        ("byte-order mark", format!("\u{feff}{clean}")),
        ("fence", format!("This is slow:\n\n```text\n{}\n```\n\n  Any idea?\n", clean.trim_end_matches('\n'))),
        ("indented", format!("This is slow:\n\n{}\nAny idea?\n", indented(clean))),
        ("table", format!("{BEFORE}{table}{AFTER}")),
        ("indented table, CRLF", indented(&table).replace('\n', "\r\n")),
        ("tsv2", format!("{BEFORE}{}{AFTER}", separated("\t", ""))),
        ("csv2", separated(",", "")),
        ("csv2, quoted", separated(",", "\"")),
        ("a spreadsheet's semicolons", separated(";", "\"")),
        ("csv2, quoted by NUL", separated(",", "\0")),
    ];
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    forms.into_iter().map(|(name, text)| (name, text.into_bytes())).chain([("UTF-16", utf16)]).collect()
}

/// The names of the forms that read otherwise than the clean text.
pub fn differing(clean: &str) -> Vec<&'static str> {
    let expected = crate::support::check_saved(clean.as_bytes()).out;
    all(clean)
        .into_iter()
        .filter(|(_, form)| crate::support::check_saved(form).out != expected)
        .map(|(name, _)| name)
        .collect()
}
