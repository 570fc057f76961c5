//! One plan from the two text layouts, each of which has what the other lacks.

use super::{Kind, Operator, Plan, link};

/// The user-level plan has the ids, tables and links; the classic one adds expressions and vectorization.
pub fn with_details(mut plan: Plan, classic: &Plan) -> Plan {
    let mut twins: Vec<Option<usize>> = Vec::new();
    // Both branches of a LATERAL VIEW open with a Select, and only one feeds the table function.
    let [own_arguments, classic_arguments] = [&plan, classic].map(|plan| {
        let functions = plan.operators.iter().filter(|operator| operator.kind() == Kind::TableFunction);
        functions.flat_map(|function| function.inputs.clone()).collect::<Vec<_>>()
    });
    for operator in &plan.operators {
        let local_inputs = operator.inputs.iter().filter(|&&input| plan.operators[input].vertex == operator.vertex);
        let fed_alike = |other: &Operator| {
            local_inputs.clone().filter_map(|&input| twins[input]).all(|twin| other.inputs.contains(&twin))
        };
        let same_branch = |other: usize| own_arguments.contains(&twins.len()) == classic_arguments.contains(&other);
        let twin = classic.indexed().find(|(index, other)| {
            is_alike(operator, other) && fed_alike(other) && same_branch(*index) && !twins.contains(&Some(*index))
        });
        twins.push(twin.map(|(index, _)| index));
    }
    add_lateral_branches(&mut plan, classic, &mut twins);
    for (operator, twin) in plan.operators.iter_mut().zip(twins) {
        let Some(twin) = twin.map(|twin| &classic.operators[twin]) else { continue };
        operator.attributes.extend(twin.attributes.clone().into_iter().filter(|(name, _)| name != "outputname"));
        (operator.estimated_rows, operator.estimated_bytes) = (twin.estimated_rows, twin.estimated_bytes);
    }
    for index in 0..plan.operators.len() {
        // The user-level layout gives sinks no figures; they pass on what they get.
        if let ([input], Kind::ReduceSink | Kind::FileSink, None) =
            (plan.operators[index].inputs.as_slice(), plan.operators[index].kind(), plan.operators[index].actual_rows)
        {
            plan.operators[index].actual_rows = plan.operators[*input]
                .actual_rows
                .filter(|_| !plan.operators[index].attributes.contains_key("TopN Hash Memory Usage"));
        }
    }
    plan.attributes.extend(classic.attributes.clone());
    link::in_flow_order(Plan { stages: classic.stages.clone(), vertices: classic.vertices.clone(), ..plan })
}

/// Where a LATERAL VIEW ends in a shuffle, the user-level layout prints only one of its two branches.
fn add_lateral_branches(plan: &mut Plan, classic: &Plan, twins: &mut Vec<Option<usize>>) {
    for join in 0..plan.operators.len() {
        let Some(twin) = twins[join].filter(|_| plan.operators[join].kind() == Kind::LateralJoin) else { continue };
        for &last in &classic.operators[twin].inputs {
            let own = |twin: usize| twins.iter().position(|known| *known == Some(twin));
            let chain = std::iter::successors(Some(last), |&index| classic.operators[index].inputs.first().copied());
            let missing: Vec<usize> = chain.clone().take_while(|&index| own(index).is_none()).collect();
            let Some(mut input) = chain.clone().find_map(own).filter(|_| !missing.is_empty()) else { continue };
            for &index in missing.iter().rev() {
                plan.operators.push(Operator { inputs: vec![input], ..classic.operators[index].clone() });
                twins.push(Some(index));
                input = plan.operators.len() - 1;
            }
            plan.operators[join].inputs.push(input);
        }
    }
}

fn is_alike(operator: &Operator, other: &Operator) -> bool {
    let bare = |operator: &Operator, name| operator.text(name).map(|text| super::names::without_types(text).join(", "));
    let agree = |name| bare(operator, name).zip(bare(other, name)).is_none_or(|(own, other)| own == other);
    (&operator.name, &operator.vertex) == (&other.name, &other.vertex)
        && operator.estimated_rows.is_none_or(|rows| Some(rows) == other.estimated_rows)
        && ["alias", "predicate", "Map-reduce partition columns"].into_iter().all(agree)
}
