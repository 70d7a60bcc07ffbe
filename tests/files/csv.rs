//! CSV as people save it, cut anywhere, and malformed.

use crate::{Folder, gzip};

const CLEAN: &str = "id,day,amount,zip,name\n1,2025-01-31,1234.5,01234,Zoë\n2,2025-02-01,-0.25,99501,\n";

#[test]
fn saved_forms_read_as_the_clean_file() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let dated = |first, second| CLEAN.replace("2025-01-31", first).replace("2025-02-01", second);
    let semicolons = CLEAN.replace(',', ";");
    let quoted = CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    let forms = [
        CLEAN.to_string(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n \n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        CLEAN.trim_end().into(),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        format!("\u{feff}{CLEAN}"),
        format!("Sales report\nExported by: Zoë, Finance\n\n{CLEAN}"),
        format!("Sales report,,,,\n,,,,\n{CLEAN}"),
        format!("Order,,Values,,\n{CLEAN}"),
        CLEAN.replace(',', ", ").replace(" Zoë", "\"Zoë\""),
        format!("sep=;\n{semicolons}"),
        semicolons.replace('.', ","),
        semicolons.replace('.', ",").replace("1234,5", "1.234,5"),
        dated("31.01.2025", "01.02.2025"),
        dated("31/01/2025", "01/02/2025"),
        dated("1/31/2025", "2/1/2025"),
        dated("2025/01/31", "2025/02/01"),
        dated("31 Jan 2025", "1 Feb 2025"),
        dated("\"January 31, 2025\"", "\"February 1, 2025\""),
        CLEAN.replace("-0.25", "\u{2212}0.25"),
        CLEAN.replace("-0.25", "(0.25)"),
        semicolons.replace('.', ",").replace("-0,25", "0,25-"),
        "id|day        |amount|zip  |name\n 1| 2025-01-31|1234.5|01234| Zoë \n 2| 2025-02-01| -0.25|99501|    \n"
            .into(),
        quoted,
    ];
    for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        let folder = Folder::with(&[("t.csv", &form)]);
        let rows = folder.rows("select id + 0, day + 0, amount + 0, zip, name from 't.csv'");
        assert_eq!(rows, CLEAN.split_once('\n').unwrap().1, "{}", form.escape_ascii());
    }
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    for (text, option, settled) in [
        ("d,n\n01/02/2025,1\n03/04/2025,2\n", "dateformat = '%d/%m/%Y'", "2025-02-01,1\n2025-04-03,2\n"),
        ("d,n\n31/12/25,1\n", "dateformat = '%d/%m/%y'", "2025-12-31,1\n"),
        ("a;b\n1,234;x\n", "decimal_separator = ','", "1.234,x\n"),
        ("a;b\n1.234;x\n", "thousands = '.'", "1234,x\n"),
        ("a,b\n\"1,234\",x\n", "thousands = ','", "1234,x\n"),
        ("a,b\n\"1,2\",x\n", "types = {'a': 'VARCHAR'}", "\"1,2\",x\n"),
        ("Staff\nname,town\nAl,Rome\n", "skip = 1", "Al,Rome\n"),
        ("Sales, Q1\nname,v\nx,3\ny,4\n", "skip = 1", "x,3\ny,4\n"),
        ("# x, y\r\n# z, w\r\n\r\na,b\r\n1,2\r\n", "skip = 3", "1,2\n"),
        ("name,v\nx,many\ny,4\n", "header = true", "x,many\ny,4\n"),
        ("price\n1,5\n2,25\n3\n", "decimal_separator = ','", "1.5\n2.25\n3.0\n"),
        ("price\n1,500\n2,250,000\n", "thousands = ','", "1500\n2250000\n"),
        ("a,b,c\n1,x,2\n3,y,4\nTotal:,,6\n\n", "skip_totals = true", "1,x,2\n3,y,4\n"),
        ("a,b\nx,2\ny,4\nTOTAL,6\n", "skip_totals = true", "x,2\ny,4\n"),
        ("a,b\nx,2\nTotal,2\nSource: a census,\n", "skip_totals = true", "x,2\nSource: a census,\n"),
        ("id,w,n\n,kg,-\n1,2.50,3\n", "skip_units = true", "1,2.5,3\n"),
        ("Loads\n\nt,w\ns,kg\n1,2.50\n2,3\n3,4\n", "skip_units = true", "1,2.5\n2,3.0\n3,4.0\n"),
        ("a,b\n Oslo ,1\nOslo,2\n\" Rome\",3\n", "trim = true", "Oslo,1\nOslo,2\n\" Rome\",3\n"),
        (",\n1,x\n2,y\n", "skip_empty_rows = true", "1,x\n2,y\n"),
        ("a,b\n1,2\n,\n", "skip_empty_rows = true", "1,2\n"),
        ("a,b\n\"x\" y,2\n", "quote = ''", "\"\"\"x\"\" y\",2\n"),
    ] {
        let folder = Folder::with(&[("t.csv", text)]);
        folder.fails("from 't.csv'", option);
        assert_eq!(folder.rows(&format!("from read_csv('t.csv', {option})")), settled);
    }
    let folder = Folder::with(&[("t.csv", b"a,b\n1,x\n2,Zo\xEB\n")]);
    folder.fails("from 't.csv'", "line 3: the text is not UTF-8");
    assert_eq!(folder.rows("from read_csv('t.csv', encoding = 'latin-1')"), "1,x\n2,Zoë\n");
}

#[test]
fn a_late_value_widens_its_column() {
    let early = "1,1,1,1,2025-01-01,1.50,true\n".repeat(3000);
    let late = "0.5,007,9223372036854775808,9007199254740993.5,2025-01-01 10:00:00.5,n/a,maybe\n";
    let folder = Folder::with(&[("t.csv", format!("a,b,c,d,e,f,g\n{early}{late}"))]);
    let types = "a DOUBLE, b VARCHAR, c HUGEINT, d DECIMAL(38,1), e TIMESTAMP, f VARCHAR, g VARCHAR";
    assert_eq!(folder.columns("'t.csv'"), types);
    let first = "1.0,1,1,1.0,2025-01-01 00:00:00,1.50,true\n";
    assert_eq!(folder.rows("set batch_rows = 16; from 't.csv'"), first.repeat(3000) + late);
}

#[test]
fn quoted_line_breaks_survive_any_cut() {
    let mut random = fastrand::Rng::with_seed(1);
    // Texts that look like rows, and some longer than a whole range.
    let pieces = ["\n7,x\n", "\"\"", ",", "\r\n", "8,\"\"y\"\"\n", "plain "];
    let rows = (0..300).map(|row| {
        let pieces = (0..if row % 60 == 7 { 900 } else { random.usize(0..6) }).map(|_| pieces[random.usize(0..6)]);
        format!("{row},\",{}\"\n", pieces.collect::<String>())
    });
    let rows: String = rows.collect();
    let text = format!("id,note\n{rows}").into_bytes();
    let folder = Folder::with(&[
        ("t.csv.gz", gzip(&text)),
        ("t.csv.zst", zstd::encode_all(&text[..], 1).unwrap()),
        ("t.csv", text),
    ]);
    for name in ["t.csv", "t.csv.gz", "t.csv.zst"] {
        for batch_rows in [1, 3, 4096] {
            assert_eq!(folder.rows(&format!("set batch_rows = {batch_rows}; from '{name}'")), rows, "{name}");
        }
    }
}

#[test]
fn a_malformed_row_is_named_by_file_and_line() {
    let good = format!("a,b\n{}", "1,\"two\nlines\"\n".repeat(500));
    for (bad, cause) in
        [("1,2,3\n", "expected 2 fields"), ("1\n", "expected 2 fields"), ("1,\"open\n", "a quote is never closed")]
    {
        let text = format!("{good}{bad}{}", "2,x\n".repeat(500));
        let folder = Folder::with(&[("t.csv.gz", gzip(text.as_bytes())), ("t.csv", text.into())]);
        for name in ["t.csv", "t.csv.gz"] {
            folder.fails(
                &format!("set batch_rows = 2; select count(*) from '{name}'"),
                &format!("'{name}', line 1002: {cause}"),
            );
        }
    }
    let folder = Folder::with(&[("short.csv", "a,b\n1,2,3\n4,5,6\n"), ("t.csv", "a\n1\nx\n"), ("none.csv", "")]);
    folder.fails("from 'short.csv'", "line 2");
    folder.fails("from read_csv('t.csv', types = {'a': 'int'})", "line 3: column \"a\": cannot convert 'x'");
    folder.fails("from 'none.csv'", "is empty");
    let whole = gzip(good.as_bytes());
    Folder::with(&[("cut.csv.gz", &whole[..whole.len() - 9])]).fails("from 'cut.csv.gz'", "cut.csv.gz");
}

#[test]
fn quotes_nulls_and_headers() {
    for (text, options, columns, rows) in [
        ("a,b\n5\" disk,1\n", "", "a VARCHAR, b BIGINT", "\"5\"\" disk\",1\n"),
        ("a,b\n\"say \\\"hi\\\"\",1\n", "", "a VARCHAR, b BIGINT", "\"say \"\"hi\"\"\",1\n"),
        ("a,b\n\"\",\"\"\n,1\nx,2\n", "", "a VARCHAR, b BIGINT", "\"\",\n,1\nx,2\n"),
        ("a\r\n1\r\n\r\n2", "", "a BIGINT", "1\n\n2\n"),
        ("1,x\n2,y\n", "", "column0 BIGINT, column1 VARCHAR", "1,x\n2,y\n"),
        (" a ,A,\n1,2,3\n", "", "a BIGINT, A_1 BIGINT, column2 BIGINT", "1,2,3\n"),
        ("land,2023,2024\nFR,1,2\n", "", "land VARCHAR, 2023 BIGINT, 2024 BIGINT", "FR,1,2\n"),
        ("Staff\n\nname,town\nAl,Rome\n", "", "name VARCHAR, town VARCHAR", "Al,Rome\n"),
        ("Staff\nname,age\nAl,3\n", "", "name VARCHAR, age BIGINT", "Al,3\n"),
        ("a,b\nx,NA\ny,3\n", "", "a VARCHAR, b VARCHAR", "x,NA\ny,3\n"),
        ("a,b\nx,2\nTotal,4\ny,6\n", "", "a VARCHAR, b BIGINT", "x,2\nTotal,4\ny,6\n"),
        ("a,b\nx,2\ny,4\nTotal,6\n", ", skip_totals = false", "a VARCHAR, b BIGINT", "x,2\ny,4\nTotal,6\n"),
        ("a,b\n,kg\n1,2\n", ", skip_units = false", "a BIGINT, b VARCHAR", ",kg\n1,2\n"),
        ("a,b\nx ,(1)\ny,2-\n\"y \",3\n", "", "a VARCHAR, b VARCHAR", "\"x \",(1)\ny,2-\n\"y \",3\n"),
        ("a,b\n", "", "a VARCHAR, b VARCHAR", ""),
        ("a,b\nNA,10:30\n1,\n", ", nullstr = 'NA'", "a BIGINT, b TIME", ",10:30:00\n1,\n"),
        ("a,b\n1\n#2\n3,4\n", ", null_padding = true, comment = '#'", "a BIGINT, b BIGINT", "1,\n3,4\n"),
        ("junk\n1,2\n", ", skip = 1, columns = {'x': 'TEXT', 'y': 'DOUBLE'}", "x VARCHAR, y DOUBLE", "1,2.0\n"),
    ] {
        let (folder, table) = (Folder::with(&[("t.csv", text)]), format!("read_csv('t.csv'{options})"));
        assert_eq!(
            (folder.columns(&table), folder.rows(&format!("from {table}"))),
            (columns.into(), rows.into()),
            "{text}"
        );
    }
}

#[test]
fn a_changed_file_is_surveyed_again() {
    let folder = Folder::with(&[("t.csv", "a\n1\n")]);
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert_eq!(folder.rows("from 't.csv'; copy (select 'x' as a) to 't.csv'; from 't.csv'"), "1\nx\n");
}

#[test]
fn the_header_of_one_column_is_not_dropped_as_a_title() {
    for text in ["name\nSmith, John\nDoe, Jane\n", "name\na|b\nc|d\n"] {
        let folder = Folder::with(&[("t.csv", text)]);
        folder.fails("from 't.csv'", "skip = 1");
        folder.fails("from read_csv('t.csv', header = true)", "delim");
        assert_eq!(folder.rows("select count(name) from read_csv('t.csv', delim = ';')"), "2\n");
    }
}
