use super::{Model, Texts};
use crate::catalog::{Catalog, Column, Table};

fn catalog() -> Catalog {
    let table = |name: &str, columns: &str, view_sql: Option<&str>| {
        let columns =
            columns.split(' ').map(|name| Column { name: name.to_owned(), data_type: "int".to_owned() }).collect();
        (
            name.to_owned(),
            Table { name: name.to_owned(), columns, view_sql: view_sql.map(str::to_owned), ..Table::default() },
        )
    };
    let view = "SELECT `a`.`k` AS `id`, `a`.`x` + 1 FROM `db`.`a` -- note\n WHERE `a`.`x` > 0";
    Catalog::from([table("db.a", "k x", None), table("db.b", "k y", None), table("db.v", "id next", Some(view))])
}

fn check(sql: &str, read: impl Fn(&Model) -> Vec<(usize, String)>, expected: &[&str]) {
    let catalog = catalog();
    let texts = Texts::new(sql, &catalog);
    let model = Model::new(&texts, &catalog, "db");
    let found: Vec<_> =
        read(&model).into_iter().map(|(scan, text)| format!("{}: {text}", model.scans[scan].table)).collect();
    assert_eq!(found, expected, "{sql}");
}

fn filters(sql: &str, expected: &[&str]) {
    check(sql, |model| model.filters.iter().map(|filter| (filter.scan, filter.sql.clone())).collect(), expected);
}

fn keys(sql: &str, expected: &[&str]) {
    check(sql, |model| model.keys.iter().map(|key| (key.scan, key.parts.join(", "))).collect(), expected);
}

#[test]
fn filters_reach_tables_through_views_ctes_and_unions() {
    filters("SELECT * FROM V WHERE `Next` * 2 = 4", &["db.a: (x + 1) * 2 = 4", "db.a: x > 0"]);
    filters(
        "WITH u AS (SELECT x n FROM a UNION ALL SELECT y FROM b) SELECT 1 FROM u WHERE u.n < 3",
        &["db.a: x < 3", "db.b: y < 3"],
    );
    filters("WITH a AS (SELECT * FROM a) SELECT 1 FROM a WHERE k = 1", &["db.a: k = 1"]);
}

#[test]
fn filters_stop_where_they_would_change_the_rows() {
    filters("SELECT 1 FROM (SELECT * FROM a LIMIT 5) s WHERE x = 1", &[]);
    filters("SELECT 1 FROM (SELECT x, rank() OVER (ORDER BY k) r FROM a) s WHERE x = 1", &[]);
    filters("SELECT 1 FROM (SELECT k, sum(x) x FROM a GROUP BY k) s WHERE x = 1 AND k = 2", &["db.a: k = 2"]);
    filters("SELECT 1 FROM a LEFT JOIN b ON a.x = 1 AND b.y = 2 WHERE b.k IS NULL", &["db.b: y = 2"]);
    filters("SELECT 1 FROM a FULL JOIN b ON a.x = 1 WHERE nvl(y, 0) = 0 AND rand() < x", &[]);
}

#[test]
fn keys_are_traced_to_base_columns() {
    keys("SELECT 1 FROM v JOIN b ON b.k = v.id AND y = next", &["db.a: k, x + 1", "db.b: k, y"]);
    keys("SELECT y FROM a, b WHERE a.k = b.k GROUP BY 1", &["db.a: k", "db.b: k", "db.b: y"]);
    keys("SELECT 1 FROM a JOIN b USING (k)", &["db.a: k", "db.b: k"]);
}

#[test]
fn ctes_that_double_give_an_empty_model() {
    let layers: String =
        (1..40).map(|n| format!(", c{n} AS (SELECT * FROM c{0} UNION ALL SELECT * FROM c{0})", n - 1)).collect();
    crate::with_large_stack(|| {
        filters(&format!("WITH c0 AS (SELECT * FROM a WHERE k = 1){layers} SELECT * FROM c39"), &[])
    });
}
