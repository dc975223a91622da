//! CSV and TSV, as spreadsheets save them.

use serde_json::{Value, json};

use crate::{assert_refused, finish, with_file};

/// The maximum over no axes is the table itself.
const COPY: &str = "reduce max --axes none --json";

fn values(text: &[u8], options: &str) -> Value {
    let (_folder, mut command) = with_file("x.csv", text, &format!("{COPY} {options}"));
    finish(&mut command, 0).0.parse::<Value>().unwrap()["values"].take()
}

#[test]
fn every_saved_form_gives_the_same_table() {
    let utf16 = "\u{feff}a\tb\tc\r\n1.5\t-2\t\r\n4\t5e3\t6\r\n".encode_utf16();
    let utf16: Vec<u8> = utf16.flat_map(u16::to_le_bytes).collect();
    for text in [
        &b"1.5,-2,\n4,5e3,6"[..],
        b"\xef\xbb\xbf1.5,-2,NaN\r\n4,5000,6\r\n",
        b"1.5,-2,NA\r4,5000,6\r",
        b"Results; 2024,,\nRun,7,\n,,\n\na,\"b, c\",\"d\ne\"\n1.5, -2 ,\n,,\n\n4,+5E+03,\"6\"\n,,\n",
        b"sep=;\nGr\xf6\xdfe, cm;b;c\n1,5;-2;\n4;5000;6,0\n",
        b"a,b,c\n\"1,5\",-2,#N/A\n4,5000,6\n",
        b"1,5\t-2\t\n4\t5000\t6\n",
        b",a,b,c,,\n,1.5,-2,,,\n,4,5000,6,,\n",
        &utf16,
    ] {
        let table = json!([[1.5, -2.0, "NaN"], [4.0, 5000.0, 6.0]]);
        assert_eq!(values(text, ""), table, "{}", text.escape_ascii());
    }
}

#[test]
fn single_columns_and_other_types() {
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
