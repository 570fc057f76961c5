use super::{Context, Finding, Rule, Severity};
use crate::rewrite::Assumed;

pub const RULE: Rule = Rule {
    name: "assumption-broken",
    summary: "A fact that an earlier fix relies on no longer holds, so the script may lose rows.",
    why: "A conditional fix gives the same rows only while its fact holds, and new data can end that without any error.",
    seen: "A comment `-- hivetune: assumes …` has a test on the next line. A probe runs it, and it does not give 0. It is \
        reported whatever the size of the tables.",
    safe: "There is no fix. Mend the data, or take back the edit below the comment.",
    check: |context| context.assumed().iter().filter_map(|assumed| finding(context, assumed)).collect(),
};

fn finding(context: &Context, Assumed { fact, test, span }: &Assumed) -> Option<Finding> {
    let untested =
        |why: &str| Finding::new(Severity::High, 0, format!("It can't be tested whether {fact}")).detail(why);
    let Some(test) = test else { return Some(untested("Its test is missing or was changed.").at(Some(*span))) };
    context.ask(test);
    let result = context.case.result_of(test)?;
    let finding = match result.number(0) {
        Some(0) => return None,
        Some(_) => Finding::new(Severity::High, u64::MAX, format!("It no longer holds that {fact}"))
            .detail("The edit below this comment relies on that. Mend the data, or take the edit back."),
        None => untested(&format!("Its test was {}.", result.coverage.describe())),
    };
    Some(Finding { table: Some(test.table.clone()), ..finding }.at(Some(*span)))
}
