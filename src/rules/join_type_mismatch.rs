use super::{Condition, Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::catalog::Column;
use crate::evidence::probe::Probe;
use crate::syntax::ast::Expr;
use crate::syntax::edit::Edit;
use crate::syntax::quote;

pub const RULE: Rule = Rule {
    name: "join-type-mismatch",
    summary: "A join compares text with a number, so both become doubles.",
    why: "Each row is converted, buckets and the optimizer are lost, and past 2^53 different ids become equal: the join then makes wrong matches.",
    seen: "The plan's join keys are wrapped in `UDFToDouble`.",
    safe: "Conditional: casting the text to bigint keeps the rows if each value that is a number at all is a whole one below \
        2^53, which a probe tests. With larger values the cast corrects the answer. With fractions it is not offered.",
    check,
};

fn check(context: &Context) -> Findings {
    let converted =
        |join| (0..2).flat_map(|side| context.names.keys(join, side)).find(|key| key.text.starts_with("UDFToDouble("));
    let Some((operator, key)) = context
        .plan
        .indexed()
        .filter(|(_, join)| join.is_join())
        .find_map(|(index, join)| Some((index, converted(join)?)))
    else {
        return Findings::default();
    };
    let mut findings = Vec::new();
    for (index, block) in context.model.blocks.iter().enumerate() {
        for equality in (1..block.select.sources().len()).flat_map(|source| block.equalities(source)) {
            let sides = [(equality.left, equality.right), (equality.right, equality.left)];
            let finding = sides.into_iter().find_map(|(text, number)| finding(context, index, text, number));
            findings
                .extend(finding.map(|finding| finding.at(context.site(index, equality.conjunct.span)).on(operator)));
        }
    }
    if findings.is_empty() && context.matters(context.total_weight()) {
        let finding = Finding::new(
            Severity::Low,
            context.total_weight() / 10,
            format!("a join compares its keys as doubles: {}", key.text),
        );
        let finding =
            finding.detail("The two sides have different types. Integers past 2^53 then match wrongly.").on(operator);
        findings.push(finding.fix(Fix::advice("Cast one side to the other's type", Safety::Conditional)));
    }
    findings.into_iter().collect()
}

fn finding(context: &Context, block: usize, text: &Expr, number: &Expr) -> Option<Finding> {
    let (scan, column) = context.base_column(block, text).filter(|(_, column)| column.is_text())?;
    let (_, other): (_, &Column) = context.base_column(block, number).filter(|(_, other)| other.is_integer())?;
    let (table, name) = (&context.model.scans[scan].table, quote::name(&column.name));
    let (double, whole) = (format!("CAST({name} AS double)"), format!("CAST(CAST({name} AS bigint) AS double)"));
    let probe = Probe {
        purpose: format!("whether {name} holds whole numbers"),
        table: table.clone(),
        select: format!("sum(if({double} <=> {whole}, 0, 1)), sum(if(abs({double}) >= 9007199254740992D, 1, 0))"),
        ..Probe::default()
    };
    let result = context.ask(&probe);
    let [odd, huge] = [0, 1].map(|count| result.and_then(|result| result.number(count)).unwrap_or(0));
    let edits = [Edit::insert(text.span.start, "CAST("), Edit::insert(text.span.end, " AS bigint)")];
    let cast = |safety| {
        Fix::edit(
            format!("Cast {} to bigint", column.name),
            safety,
            context.edited(edits).filter(|_| context.model.blocks[block].view.is_none()),
        )
    };
    let fix = match (odd, huge) {
        (0, 0) => {
            let fact = format!("each {} that is a number is a whole one below 2^53", column.name);
            Fix {
                condition: Some(Condition { fact, probe, held_on: result.map(|result| result.coverage.clone()) }),
                ..cast(Safety::Conditional)
            }
        }
        (0, _) => cast(Safety::ChangesRows)
            .note("Rows that matched only because a double can't tell their ids apart are gone."),
        _ => Fix::advice(format!("Store {} as a number", column.name), Safety::ChangesRows)
            .note(format!("{odd} of its values are not whole numbers, so a cast would change the matches.")),
    };
    let (severity, harm) = match huge {
        0 => (Severity::Medium, "Integers past 2^53 would match wrongly.".to_owned()),
        _ => (Severity::High, format!("{huge} of its values are past 2^53, where different ids compare as equal.")),
    };
    let message =
        format!("{} ({}) is joined to {} ({}) as doubles", column.name, column.data_type, other.name, other.data_type);
    Some(
        context
            .about(table, severity, context.total_weight() / 5, message)
            .detail(format!("Both keys are converted for each row. {harm}"))
            .fix(fix),
    )
}
