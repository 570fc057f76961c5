//! The functions that completion offers, with their arguments.

const SIGNATURES: &str = "abs(x); add_months(date, months); array(value, …); array_contains(array, value); avg(x); \
    base64(binary); cast(x AS type); ceil(x); coalesce(x, …); collect_list(x); collect_set(x); concat(text, …); \
    concat_ws(separator, text, …); corr(x, y); count(* | [DISTINCT] x); cume_dist() OVER (…); current_database(); current_user(); \
    date_add(date, days); date_format(time, 'yyyy-MM-dd'); date_sub(date, days); datediff(end, start); day(date); dayofweek(date); \
    dense_rank() OVER (…); exp(x); explode(array | map); extract(field FROM time); find_in_set(text, 'a,b'); first_value(x) OVER (…); \
    floor(x); format_number(x, decimals); from_unixtime(seconds[, format]); from_utc_timestamp(time, zone); \
    get_json_object(json, '$.path'); greatest(x, …); grouping(key); hash(x, …); hour(time); if(test, then, else); initcap(text); \
    inline(array of structs); instr(text, part); json_tuple(json, key, …); lag(x[, rows[, default]]) OVER (…); last_day(date); \
    last_value(x) OVER (…); lead(x[, rows[, default]]) OVER (…); least(x, …); length(text); levenshtein(text, text); ln(x); \
    locate(part, text[, from]); log(base, x); log10(x); lower(text); lpad(text, length, pad); ltrim(text); map(key, value, …); \
    map_keys(map); map_values(map); max(x); md5(text); min(x); minute(time); month(date); months_between(end, start); \
    named_struct(name, value, …); next_day(date, 'MO'); ntile(parts) OVER (…); nullif(x, value); nvl(x, default); \
    parse_url(url, part[, key]); percent_rank() OVER (…); percentile(integer, p); percentile_approx(x, p); pmod(x, divisor); \
    posexplode(array); pow(x, power); quarter(date); rand([seed]); rank() OVER (…); regexp_extract(text, pattern[, group]); \
    regexp_replace(text, pattern, new); repeat(text, times); replace(text, old, new); reverse(text); round(x[, decimals]); \
    row_number() OVER (…); rpad(text, length, pad); rtrim(text); second(time); sha2(text, bits); sign(x); size(array | map); \
    sort_array(array); split(text, pattern); sqrt(x); stack(rows, value, …); stddev_pop(x); stddev_samp(x); \
    str_to_map(text[, ',', ':']); struct(value, …); substr(text, from[, length]); substring_index(text, separator, count); sum(x); \
    to_date(time); to_utc_timestamp(time, zone); translate(text, from, to); trim(text); trunc(date, 'MM' | 'Q' | 'YY'); \
    unix_timestamp(time[, format]); upper(text); var_pop(x); var_samp(x); weekofyear(date); year(date)";

/// Each name, and what follows it.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    SIGNATURES.split("; ").filter_map(|signature| Some(signature.split_at(signature.find('(')?)))
}
