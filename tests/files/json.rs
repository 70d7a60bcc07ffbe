//! JSON Lines and arrays of objects.

use crate::{Folder, gzip};

#[test]
fn nested_values_and_late_keys_in_every_layout() {
    let mut records =
        vec![r#"{"id": 1, "tags": ["a\n\u00e9", null], "at": {"x": 1}, "day": "2025-01-31", "v": 1}"#; 200];
    records.push(r#"{"late": true, "at": {"y": [[]], "x": 0.5}, "id": 18446744073709551615, "tags": [], "v": "x"}"#);
    let (lines, array) = (records.join("\r\n\n"), format!("\u{feff}[{}]", records.join(",")));
    let folder = Folder::with(&[
        ("lines.jsonl.gz", gzip(lines.as_bytes())),
        ("array.json.gz", gzip(array.as_bytes())),
        ("pretty.json", array.replace('{', "\n{\n").into()),
        ("lines.jsonl", lines.into()),
        ("array.json", array.into()),
    ]);
    for (name, _) in folder.files("") {
        let types = "id HUGEINT, tags VARCHAR[], at STRUCT(x DOUBLE, y VARCHAR[][]), day DATE, v VARCHAR, late BOOLEAN";
        assert_eq!(folder.columns(&format!("'{name}'")), types);
        let rows =
            folder.rows(&format!("set batch_rows = 2; select id, tags[1], t.at.x, day, v, late from '{name}' t"));
        assert_eq!(
            rows,
            "1,\"a\né\",1.0,2025-01-31,1,\n".repeat(200) + "18446744073709551615,,0.5,,x,true\n",
            "{name}"
        );
    }
}

#[test]
fn objects_with_data_in_their_keys_are_maps() {
    let folder = Folder::with(&[(
        "t.jsonl",
        (0..300).map(|row| format!("{{\"m\":{{\"k{row}\":{row}}}}}\n")).collect::<String>(),
    )]);
    assert_eq!(folder.columns("'t.jsonl'"), "m MAP(VARCHAR, BIGINT)");
    assert_eq!(folder.rows("set batch_rows = 1; select sum(m['k299']) from 't.jsonl'"), "299\n");
}

#[test]
fn one_object_with_many_keys_is_a_map_of_all_its_values() {
    let members: String = (0..300).map(|key| format!("\"k{key}\":{key},")).collect();
    let folder = Folder::with(&[("t.jsonl", format!("{{\"m\":{{{members}\"last\":0.5}}}}"))]);
    assert_eq!(folder.rows("select m['k7'], m['last'] from 't.jsonl'"), "7.0,0.5\n");
}

#[test]
fn numbers_that_json_lacks_are_written_as_strings_and_read_back() {
    let folder = Folder::empty();
    folder.rows("copy (select 0 / 0 a, [1 / 0, 1] b, 'NaN' c union all select 1.5, [-1 / 0], 'x') to 't.json'");
    let lines = [r#"{"a":"NaN","b":["Infinity",1.0],"c":"NaN"}"#, r#"{"a":1.5,"b":["-Infinity"],"c":"x"}"#, ""];
    assert_eq!(folder.read("t.json"), lines.join("\n"));
    assert_eq!(folder.columns("'t.json'"), "a DOUBLE, b DOUBLE[], c VARCHAR");
    assert_eq!(folder.rows("set batch_rows = 1; select a, b[1], c from 't.json'"), "nan,inf,NaN\n1.5,-inf,x\n");
    folder.write("words.json", r#"{"bare":NaN,"alone":"NaN"}"#);
    assert_eq!(folder.columns("'words.json'"), "bare DOUBLE, alone VARCHAR");
}

#[test]
fn a_malformed_record_is_named_by_file_and_line() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    for bad in ["{\"a\":1", "{\"a\":\"x}", "{'a':1}", "{\"a\":1x}", "[1]", "{\"a\":\"\\q\"}", &deep] {
        let good = "{\"a\":\"1\"}\n".repeat(300);
        let folder = Folder::with(&[("t.jsonl", format!("{good}{bad}\n{good}"))]);
        folder.fails("set batch_rows = 2; from 't.jsonl'", "'t.jsonl', line 301");
    }
    Folder::with(&[("t.json", "[{\"a\":1},")]).fails("from 't.json'", "does not end");
}
