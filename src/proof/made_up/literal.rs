//! Made-up values as SQL.

use itertools::Itertools;
use serde_json::Value;

use crate::catalog::Column;
use crate::syntax::quote;
use crate::syntax::types::Type;

/// A SELECT that gives these rows. The optimizer can't see into `stack`, and so treats them as it would a table's.
pub fn table(columns: &[Column], rows: &[Vec<Value>]) -> String {
    // `stack` needs a row, so an empty table has one that the filter drops.
    let filler = [vec![Value::Null; columns.len()]];
    let given = if rows.is_empty() { &filler } else { rows };
    // Within a task `stack` takes two equal types with a length for different, so those are cast after it.
    let is_cast_later =
        |column: &Column| matches!(column.data_type, Type::Decimal(..) | Type::Varchar(_) | Type::Char(_));
    let row = |row: &Vec<Value>| {
        row.iter()
            .zip(columns)
            .map(|(value, column)| sql(value, if is_cast_later(column) { &Type::String } else { &column.data_type }))
            .chain([(!rows.is_empty()).to_string()])
            .join(", ")
    };
    let names = columns.iter().map(|column| quote::name(&column.name)).join(", ");
    let item = |column: &Column| match quote::name(&column.name) {
        name if is_cast_later(column) => format!("CAST({name} AS {}) AS {name}", column.data_type.declaration()),
        name => name,
    };
    let items = columns.iter().map(item).join(", ");
    format!(
        "SELECT {items} FROM (SELECT stack({}, {}) AS ({names}, hivetune_kept)) hivetune_rows WHERE hivetune_kept",
        given.len(),
        given.iter().map(row).join(", ")
    )
}

fn sql(value: &Value, data_type: &Type) -> String {
    let all = |values: &[Value], element: &Type| values.iter().map(|value| sql(value, element)).join(", ");
    match (value, data_type) {
        (Value::Array(values), Type::Array(element)) if !values.is_empty() => {
            format!("array({})", all(values, element))
        }
        (Value::Object(entries), Type::Map(key, element)) if !entries.is_empty() => {
            let entry =
                |(name, own): (&String, &Value)| format!("{}, {}", sql(&name.as_str().into(), key), sql(own, element));
            format!("map({})", entries.iter().map(entry).join(", "))
        }
        (Value::Object(_), Type::Struct(fields)) => {
            let field = |(name, own): &(String, Type)| format!("{}, {}", quote::string(name), sql(&value[name], own));
            format!("named_struct({})", fields.iter().map(field).join(", "))
        }
        // No cast gives a complex type, so a value that is never chosen does.
        (_, Type::Array(_)) => format!("if(false, {}, NULL)", sql(&Value::Array(vec![Value::Null]), data_type)),
        (_, Type::Map(..) | Type::Struct(_)) => {
            format!("if(false, {}, NULL)", sql(&serde_json::json!({"1": null}), data_type))
        }
        (Value::String(text), Type::String) => quote::string(text),
        (Value::String(text), _) => format!("CAST({} AS {})", quote::string(text), data_type.declaration()),
        (Value::Number(number), Type::Int) => number.to_string(),
        (Value::Bool(truth), Type::Boolean) => truth.to_string(),
        (Value::Null, _) => format!("CAST(NULL AS {})", data_type.declaration()),
        (other, _) => format!("CAST({} AS {})", quote::string(&other.to_string()), data_type.declaration()),
    }
}

/// Integers and truth values are JSON's own, and all else is text.
pub fn value(text: Option<&str>, data_type: &Type) -> Value {
    let typed = |text: &str| match data_type {
        Type::Boolean => text.parse::<bool>().ok().map(Value::from),
        _ => text.parse::<i64>().ok().filter(|_| data_type.is_integer()).map(Value::from),
    };
    text.map_or(Value::Null, |text| typed(text).unwrap_or_else(|| text.into()))
}
