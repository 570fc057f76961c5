use super::{expression, statement};
use crate::syntax::ast::Expr;
use crate::syntax::ast::Kind;

/// Brackets every operation, to show how it was grouped.
fn grouped(text: &str) -> String {
    fn show(expr: &Expr, text: &str) -> String {
        match &expr.kind {
            Kind::Operator(operator) => {
                let args: Vec<_> = expr.args.iter().map(|arg| show(arg, text)).collect();
                format!("({operator}: {})", args.join(", "))
            }
            _ => expr.span.of(text).to_owned(),
        }
    }
    show(&expression(text).unwrap(), text)
}

#[test]
fn operators_bind_as_in_hive() {
    assert_eq!(grouped("a OR NOT b = 1 AND c"), "(or: a, (and: (not: (=: b, 1)), c))");
    assert_eq!(grouped("a - b - c * -d"), "(-: (-: a, b), (*: c, (-: d)))");
    assert_eq!(grouped("a BETWEEN 1 AND f(2) + 30 days AND b"), "(and: (between: a, 1, (+: f(2), (interval: 30))), b)");
    assert_eq!(grouped("m['k'].x IS NOT NULL"), "(is not null: m['k'].x)");
}

#[test]
fn hiveql_as_people_write_it_is_read() {
    for sql in [
        "SELECT /*+ MAPJOIN(b) */ a.*, `B`.x y FROM db.a LEFT SEMI JOIN `db`.`b` ON a.k <=> b.k LIMIT 5, 10",
        "WITH c (n) AS (SELECT 10L) (SELECT n FROM c) UNION ALL SELECT 1.0BD ORDER BY 1 DESC NULLS LAST",
        "SELECT k, v FROM t TABLESAMPLE (BUCKET 1 OUT OF 4) s LATERAL VIEW OUTER explode(m) e AS k, v",
        "SELECT sum(x) OVER w, lag(x) OVER (DISTRIBUTE BY a SORT BY b ROWS 1 PRECEDING) FROM t WINDOW w AS (PARTITION BY a)",
        "SELECT a, count(DISTINCT b) FROM t GROUP BY a, c GROUPING SETS ((a), ()) HAVING a > ALL (SELECT 1)",
        "SELECT TRANSFORM (a) USING 'cat' AS (b string) FROM t CLUSTER BY b",
        "SELECT extract(year FROM d), db.f(d), CAST(d AS decimal(5,2)), d - INTERVAL '1' DAY FROM (a JOIN b USING (d))",
        "SELECT ((SELECT 1) + 2), CASE a WHEN 1 THEN \"x\" END FROM ((SELECT 1 a) UNION (SELECT 2)) u WHERE NOT EXISTS (SELECT 1)",
        "FROM t SELECT a WHERE a NOT IN (SELECT b FROM u)",
    ] {
        assert_eq!(statement(sql).unwrap_or_else(|stuck| panic!("{sql}: {stuck:?}")).selects(sql), [sql]);
    }
}

#[test]
fn the_select_of_a_write_stands_alone() {
    let selects = |sql: &str| statement(sql).unwrap().selects(sql);
    assert_eq!(selects("CREATE TABLE t STORED AS ORC AS SELECT 1"), ["SELECT 1"]);
    assert_eq!(
        selects("WITH a AS (SELECT 1) INSERT OVERWRITE TABLE t PARTITION (p='x', q) SELECT * FROM a"),
        ["WITH a AS (SELECT 1)\nSELECT * FROM a"]
    );
    assert_eq!(
        selects("FROM s INSERT INTO t (a) SELECT a WHERE a > 1 INSERT OVERWRITE DIRECTORY '/x' SELECT b"),
        ["FROM s\nSELECT a WHERE a > 1", "FROM s\nSELECT b"]
    );
}

#[test]
fn endless_nesting_is_given_up() {
    crate::stack::with_large(|| {
        for deep in ["(".repeat(100_000), "1+".repeat(100_000), "NOT ".repeat(100_000), "(SELECT ".repeat(100_000)] {
            assert!(statement(&format!("SELECT {deep}1")).is_err());
        }
    });
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]
    #[test]
    fn a_query_cut_anywhere_is_read_or_refused_within_the_text(cut in 0usize..400) {
        let sql: String = include_str!("../../sandbox/sample/report.sql").chars().take(cut).collect();
        let end = statement(&sql).map_or_else(|stuck| stuck.0.end, |tree| tree.branches[0].query.span.end);
        assert!(end <= sql.len());
    }
}
