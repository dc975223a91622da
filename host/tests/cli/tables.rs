//! Tables, as NumPy, pandas, R and spreadsheets save them.

use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{assert_refused, finish, fixtures, json, printed, warpfold, with_file};

/// The maximum over no axes is the table itself.
const COPY: &str = "reduce max --axes none --json";

/// The table's values, and the notes about it.
#[track_caller]
fn read(text: &[u8], options: &str) -> (Value, String) {
    let (_folder, mut command) = with_file("x.csv", text, &format!("{COPY} {options}"));
    let (result, notes) = finish(&mut command, 0);
    (result.parse::<Value>().unwrap()["values"].take(), notes)
}

#[track_caller]
fn values(text: &[u8], options: &str) -> Value {
    read(text, options).0
}

/// The matrix that `make_fixtures.py` saves.
fn saved() -> Value {
    json!([["NaN", -2.0], [1.5, 3.0], ["NaN", "NaN"], [4.0, 5000.0]])
}

fn saved_in(folder: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(fixtures().join("tables").join(folder)).unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    files
}

#[test]
fn what_numpy_and_pandas_save_is_read_from_a_file_or_a_pipe() {
    let column = json!([["NaN"], [1.5], ["NaN"], [4.0]]);
    for (folder, table) in [("whole", saved()), ("column", column)] {
        for path in saved_in(folder) {
            let (result, _) = finish(warpfold(COPY).arg(&path), 0);
            assert_eq!(result.parse::<Value>().unwrap()["values"], table, "{path:?}");
            let pipe = File::open(&path).unwrap();
            assert_eq!(finish(warpfold(COPY).arg("-").stdin(pipe), 0).0, result, "{path:?}");
        }
    }
    assert_eq!(json("stats tables/whole/index.csv.gz")[0]["name"], "index");
}

#[test]
fn a_truncated_gzip_file_is_refused() {
    let whole = include_bytes!("fixtures/tables/whole/index.csv.gz");
    let (_folder, mut command) = with_file("x.csv.gz", &whole[..whole.len() - 4], COPY);
    assert_refused(&mut command, 2, "cannot read");
}

#[test]
fn a_row_of_separators_fails_the_check() {
    let (_folder, mut command) =
        with_file("x.csv", b"a,b\n1,2\n,\n9,3", "stats --fail-on-nonfinite");
    assert!(finish(&mut command, 1).0.contains("3x2"));
}

#[test]
fn a_header_of_numbers_is_a_question() {
    for path in saved_in("asks") {
        assert_refused(
            warpfold(COPY).arg(&path),
            2,
            "--header yes if this line is a header, or --header no",
        );
        let text = fs::read(&path).unwrap();
        assert_eq!(values(&text, "--header yes"), saved(), "{path:?}");
        assert_eq!(values(&text, "--header no").as_array().unwrap().len(), 5, "{path:?}");
    }
}

#[test]
fn options_settle_what_the_rule_cannot() {
    for (text, options, table) in [
        ("0\n1.5\n2.5", "--header yes", json!([[1.5], [2.5]])),
        ("0\n1.5\n2.5", "--header no", json!([[0.0], [1.5], [2.5]])),
        ("0,1\n5,7", "--header yes", json!([[5.0, 7.0]])),
        ("id,2020\n1,1.5", "--header yes", json!([[1.0, 1.5]])),
        ("id,2020\n1,1.5", "--columns 2020", json!([[1.5]])),
        ("400nm,500nm\n1,2", "--header yes", json!([[1.0, 2.0]])),
        ("Wert\n1,5E-03\n2,25E-03", "--header yes", json!([[0.0015], [0.00225]])),
        ("Wert\n1\n2,25\n3", "--header yes", json!([[1.0], [2.25], [3.0]])),
        ("Title\n1,5\n2,25", "--header no", json!([[1.0, 5.0], [2.0, 25.0]])),
        ("Title\nw\n7", "--columns w", json!([[7.0]])),
        ("a,b\n7,1,2", "--columns 2,3", json!([[1.0, 2.0]])),
    ] {
        let (_folder, mut command) = with_file("x.csv", text.as_bytes(), COPY);
        assert_refused(
            &mut command,
            2,
            if options.contains(" yes") { "--header yes" } else { "--" },
        );
        assert_eq!(values(text.as_bytes(), options), table, "{text:?}");
    }
    // An answer that the file already gives costs no row.
    for text in ["a,b\n1,2", "# a b\n1 2", ",a,b\n,1,2"] {
        assert_eq!(values(text.as_bytes(), "--header yes"), json!([[1.0, 2.0]]), "{text:?}");
    }
}

#[test]
fn columns_are_picked_by_name_or_number() {
    let mixed = include_bytes!("fixtures/tables/mixed.csv");
    for picks in ["a,b", "2,4", "a --columns 4-4"] {
        assert_eq!(values(mixed, &format!("--columns {picks}")), saved(), "{picks}");
    }
    assert_eq!(values(b"ada;1,5;2\nbob;;4", "--columns 2-"), json!([[1.5, 2.0], ["NaN", 4.0]]));
    assert_eq!(values(b",a\n0,5\n1,6", "--columns a,1"), json!([[5.0, 0.0], [6.0, 1.0]]));
    for (line, cause) in [
        ("tables/mixed.csv", "other columns than \"day\" with --columns"),
        ("tables/mixed.csv --columns 2-", "other columns than \"ok\""),
        (
            "tables/mixed.csv --columns c",
            "no column \"c\"; they are numbered 1 to 5, and named \"day\"",
        ),
        ("tables/mixed.csv --columns 0", "no column \"0\""),
        ("tables/mixed.csv --columns 6", "no column \"6\""),
        ("tables/whole/column_levels.csv --columns x", "names columns 2, 3"),
        ("f32_v1.npy --columns 1", "not a table"),
    ] {
        assert_refused(&mut warpfold(&format!("reduce sum {line}")), 2, cause);
    }
}

#[test]
fn what_could_be_data_is_never_dropped_in_silence() {
    let table = json!([[1.5, 2.0], [3.0, 4.0]]);
    for (text, note) in [
        (",a,b\n0,1.5,2\n1,3,4", "column 1: left out as an index"),
        // R's write.csv, write.csv2 and write.table.
        ("\"\",\"a\",\"b\"\n\"1\",1.5,2\n\"2\",3,4", "column 1: left out"),
        ("\"\";\"a\";\"b\"\n\"1\";1,5;2\n\"2\";3;4", "column 1: left out"),
        ("\"a\" \"b\"\n\"7\" 1.5 2\n\"Fiat 128\" 3 4", "column 1: left out"),
        ("a\tb\n1\t1.5\t2\n2\t3\t4", "column 1: left out"),
        (",2020,2021\n0,1.5,2\n1,3,4", "line 1: read as a header"),
        ("a,b\nkg,m\n1.5,2\n3,4", "line 2: not read as data"),
        ("Run,7\na,b\n1.5,2\n3,4", "line 1: not read as data"),
        (",\n1.5,2\n3,4", "line 1: not read as data"),
        ("a,b\n1.5,2\n3,4\n,\n,\n", "line 4 and 1 more: only separators"),
        ("1.5 2\n# 9 9\n3 4", "line 2: skipped as a comment"),
        ("1.5,2,\n3,4,", "column 3: left out as empty"),
    ] {
        let (values, notes) = read(text.as_bytes(), "");
        assert_eq!(values, table, "{text:?}");
        assert!(notes.contains(note), "{text:?}: {notes}");
    }
    for (text, note) in [
        ("x\n1\n\n2", "line 3: blank"),
        ("x\n\n1\n2", "line 2: blank"),
        ("0\n5\n7", "line 1: read as data; pass --header yes"),
        ("400,500\n0.1,0.2", "line 1: read as data"),
        ("1,5E-03\n2,25E-03", "decimal commas"),
    ] {
        assert!(read(text.as_bytes(), "").1.contains(note), "{text:?}");
    }
    for text in ["a,b\n1.5,2\n\n3,4\n\n", "# a b\n1.5 2\n3 4\n# end", "Title\n1.5,2\n3,4"] {
        assert_eq!(read(text.as_bytes(), ""), (table.clone(), String::new()), "{text:?}");
    }
}

#[test]
fn names_stand_beside_the_results() {
    let run =
        |request: &str| printed(&format!("reduce {request} tables/whole/index.csv --skip-nan"));
    assert_eq!(run("sum --axes 0"), "a     5.5\nb  5001.0");
    assert_eq!(run("minmax --axes -2"), "   min   max\na   1.5     4.0\nb  -2.0  5000.0");
    assert!(run("max --axes none").starts_with("columns: a, b\n[["));
    assert_eq!(run("sum"), "5006.5");
    assert_eq!(run("sum --axes 1"), "[  -2.0    4.5    0.0 5004.0]");
    assert!(printed("stats tables/whole/column_levels.csv").contains("column_levels: x a, x b"));
    assert!(printed("reduce sum tables/whole/savetxt_comments.out --axes 0").starts_with("a  nan"));
    let (_folder, mut command) =
        with_file("x.csv", "größe\u{1b}c\n1".as_bytes(), "reduce sum --axes 0");
    assert_eq!(finish(&mut command, 0).0, "größe\\u{1b}c  1.0\n");
}

#[test]
fn labels_may_stand_beside_a_column_that_is_mostly_missing() {
    let rows = "2020-01-01,\n2020-01-02,\n2020-01-03,1.5\n";
    for (header, options) in [("day,rain", "--columns rain"), (",rain", "")] {
        let text = format!("{header}\n{rows}");
        assert_eq!(values(text.as_bytes(), options), json!([["NaN"], ["NaN"], [1.5]]), "{header}");
    }
}

#[test]
fn a_header_may_be_underlined() {
    for text in [
        "| a | b |\n|---|---|\n| 1.5 | 2 |\n| 3 | 4 |",
        "|    |   a |   b |\n|---:|----:|----:|\n|  0 | 1.5 |   2 |\n|  1 | 3   |   4 |",
        "  a  | b \n-----+---\n 1.5 | 2\n   3 | 4",
        "a    b\n---  -\n1.5  2\n3    4",
    ] {
        let (_folder, mut command) = with_file("x.txt", text.as_bytes(), "reduce sum --axes 0");
        assert_eq!(finish(&mut command, 0).0, "a  4.5\nb  6.0\n", "{text:?}");
    }
    for text in ["a,b\n---,---\n1,2", "a\n---\n1", "a b\n1 2\n--- ---\n3 4"] {
        let (_folder, mut command) = with_file("x.txt", text.as_bytes(), COPY);
        assert_refused(&mut command, 2, "\"---\" is not a number");
    }
}

#[test]
fn a_row_has_a_limit() {
    let wide = "1.25 ".repeat(250_000);
    let (_folder, mut command) = with_file("x.txt", wide.as_bytes(), "reduce sum --memory 1M");
    assert_eq!(finish(&mut command, 0).0, "312500.0\n");
    for text in ["1.25,".repeat(7 << 20), ",".repeat(5 << 20)] {
        let (_folder, mut command) = with_file("x.csv", text.as_bytes(), "reduce sum");
        assert_refused(&mut command, 2, "line 1: the row is over the limit of 32 MiB");
    }
}

#[test]
fn every_saved_form_gives_the_same_table() {
    let utf16 = "\u{feff}a\tb\tc\r\n1.5\t-2\t\r\n4\t5e3\t6\r\n".encode_utf16();
    let utf16: Vec<u8> = utf16.flat_map(u16::to_le_bytes).collect();
    for text in [
        &b"1.5,-2,\n4,5e3,6"[..],
        b"\xef\xbb\xbf1.5,-2,NaN\r\n4,5000,6\r\n",
        b"1.5,-2,NA\r4,5000,6\r",
        b"Results; 2024,,\nRun,7,\n,,\n\na,\"b, c\",\"d\ne\"\n1.5, -2 ,\n\n4,+5E+03,\"6\"\n,,\n",
        b"sep=;\nGr\xf6\xdfe, cm;b;c\n1,5;-2;\n4;5000;6,0\n",
        b"a,b,c\n\"1,5\",-2,#N/A\n4,5000,6\n",
        b"1,5\t-2\t\n4\t5000\t6\n",
        b",a,b,c,,\n,1.5,-2,,,\n,4,5000,6,,\n",
        // MATLAB's save -ascii, and with -tabs.
        b"   1.5000000e+00  -2.0000000e+00             NaN\r\n   4.0000000e+00   5.0000000e+03   6.0000000e+00\r\n",
        b"   1.5e+00\t  -2.0e+00\t NaN\t\n   4.0e+00\t   5.0e+03\t 6.0e+00\t\n",
        b"Time (s)  U (V)  I (A)\n1.5 -2\tNA\n4  5000 6",
        b"#,Na,K\n1.5,-2,\n4,5000,6",
        &utf16,
    ] {
        let table = json!([[1.5, -2.0, "NaN"], [4.0, 5000.0, 6.0]]);
        assert_eq!(values(text, ""), table, "{}", text.escape_ascii());
    }
}

#[test]
fn single_columns_and_other_types() {
    for top in ["Report\n\nw", "Report\n\"\"\nw", "sep=,\nw", "Body weight", "Weight, kg"] {
        assert_eq!(values(format!("{top}\n1.5\n2").as_bytes(), ""), json!([[1.5], [2.0]]), "{top}");
    }
    assert_eq!(values(b"x\n1.5\n\"\"\n\n2\n", ""), json!([[1.5], ["NaN"], [2.0]]));
    assert_eq!(values(b"9007199254740993\n", "--dtype i64"), json!([[9007199254740993_i64]]));
    assert_eq!(values(b"16777217.0000000001\n", "--dtype f32"), json!([[16777218.0]]));
}

#[test]
fn a_table_that_spills_to_disk_is_whole() {
    let text = "1,2,3,4,5,6,7,8\n".repeat(270_000);
    let (_folder, mut command) = with_file("x.csv", text.as_bytes(), "reduce sum --memory 4M");
    assert_eq!(finish(&mut command, 0).0, "9720000.0\n");
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    for (text, cause) in [
        ("a,b\r\n\r\n1,2\r\n\r\n3,x\r\n", "line 5: column 2: \"x\" is not a number"),
        ("a,b\n1,2x\n3,4", "line 2: column 2"),
        ("name,n\nada,1\nbob,2\n", "line 2: column 1"),
        ("share\n5%\n7\n", "line 2: column 1"),
        ("1,2\n3,4\nTotal,6", "line 3: column 1"),
        ("x\n#DIV/0!\n7\n", "line 2: column 1"),
        ("x\nabout 5\n7\n", "line 2: column 1"),
        ("w\n5kg\n7\n8", "line 2: column 1: \"5kg\""),
        ("w\nNone\n7\n8", "line 2: column 1: \"None\""),
        ("w\n<LOD\n7\n8", "line 2: column 1: \"<LOD\""),
        ("w\n1.0D+02\n7\n8", "line 2: column 1: \"1.0D+02\""),
        ("w\nmissing\n7\n8", "line 2: column 1: \"missing\""),
        ("1.0D+02\n7\n8", "line 1: \"1.0D+02\""),
        ("a,b\nNone,None\n7,8", "line 2: column 1: \"None\""),
        ("a,b\nERR,\n7,8", "line 2: column 1: \"ERR\""),
        ("a,b\nTrue,False", "line 2: column 1: \"True\""),
        ("1 234\t5\n2 345\t6", "line 1: column 1: \"1 234\""),
        ("w\n1 234\n2 345", "thousands"),
        ("1,2\n3,\"4", "line 2: a quote is never closed"),
        ("1,2\n3\n", "line 2: it has 1 cells"),
        ("1,2\n3,4,5\n", "line 2: it has 3 cells"),
        ("a;b\n1.234,5;2\n", "thousands"),
        ("a;b\n1.234;2\n", "line 2: the '.' in \"1.234\" may separate thousands"),
        ("a,b\n\"1,234\",2\n", "line 2: the ',' in \"1,234\" may separate thousands"),
        ("a;b\n1,5;2\n1.234;2\n", "line 3: column 1: \"1.234\" has another decimal mark"),
        ("Wert\n1,5\n2,25\n", "decimal commas"),
        ("0,1,2\n0.5,0.25,7.0\n", "line 1: it counts from 0"),
        ("1e999\n", "too large"),
        ("a,b\n", "no row of numbers"),
        ("", "no row of numbers"),
    ] {
        let (_folder, mut command) = with_file("x.csv", text.as_bytes(), COPY);
        assert_refused(&mut command, 2, cause);
    }
}
