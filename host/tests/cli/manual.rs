//! The commands in the manual run, and print what it shows.

use std::process::Command;

use bytemuck::cast_slice;
use half::{bf16, f16};

use crate::diff::checkpoint;
use crate::folder::Folder;
use crate::{binary, npy};

const PAGES: [&str; 3] = [
    include_str!("../../../README.md"),
    include_str!("../../../docs/cli.md"),
    include_str!("../../../docs/install.md"),
];

/// Functions that stand for the programs in a command, so that none has to be installed.
const PROGRAMS: &str = r#"warpfold() { "$WARPFOLD" "$@"; }; zstd() { cat "$2"; }"#;

/// The files that the commands name.
fn inputs() -> Folder {
    let folder = Folder::empty();
    for name in ["images", "tokens", "temperature", "embeddings", "weights"] {
        folder.save(&format!("{name}.npy"), &[1.0_f32; 24], &[2, 3, 4]);
    }
    folder.write("huge.npy.zst", npy("f4", &[2], false, cast_slice(&[1.0_f32; 2])));
    folder.save("attention.npy", &[1_u8, 1, 0, 1, 0, 0], &[2, 3, 1]);
    folder.save("area.npy", &[0.5_f32, 1.0, 0.5], &[3, 1]);
    folder.save("query.npy", &[1.0_f32; 4], &[4]);
    folder.save("x.npy", &[1.0_f32, 2.0, 4.0, 8.0, 16.0], &[5]);
    folder.save("ids.npy", &[2_i64, 0, 2, -1, 3], &[5]);
    folder.write("starts.txt", "0\n2\n2\n4\n");
    folder.write("z.npy", npy("c8", &[2], false, cast_slice(&[1.0_f32, 2.0, 3.0, -5.0])));
    folder.write("readings.csv", "indoor,outdoor\n20.5,3\n21,NA\n");
    folder.write("people.csv", "age,height,weight\n30,1.5,61\n40,2,80\n");
    folder.save("ours.npy", &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3]);
    folder.save("theirs.npy", &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0000014], &[2, 3]);

    let weight = [1.1_f32, 2.2, 3.3, 4.4, 5.5, 6.6];
    let (bias, step) = (cast_slice(&weight[..3]), 7_i64.to_le_bytes());
    let model = checkpoint(&[("lm_head.weight", "F32", &[2, 3], cast_slice(&weight))]);
    folder.write("model.safetensors", model);
    let a = checkpoint(&[
        ("bias", "F32", &[3], bias),
        ("weight", "F32", &[2, 3], cast_slice(&weight)),
        ("step", "I64", &[], &step),
    ]);
    folder.write("a.safetensors", a);
    let b = checkpoint(&[
        ("bias", "F32", &[3], bias),
        ("weight", "BF16", &[2, 3], cast_slice(&weight.map(bf16::from_f32))),
    ]);
    folder.write("b.safetensors", b);
    let spoiled = checkpoint(&[
        ("a.bias", "F16", &[4], cast_slice(&[60000.0, 60000.0, 0.0, -3.0].map(f16::from_f32))),
        ("b.bias", "F64", &[5], cast_slice(&[f64::NAN, 2.0, f64::NEG_INFINITY, 0.0, 7.0])),
        ("steps", "I64", &[], &step),
    ]);
    std::fs::create_dir(folder.0.path().join("checkpoint")).unwrap();
    folder.write("checkpoint/model.safetensors", spoiled);
    folder
}

fn blocks(language: &str) -> Vec<&'static str> {
    let all = PAGES.into_iter().flat_map(|page| page.split("```").skip(1).step_by(2));
    all.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// What `line` prints in a shell. It may find a difference, but must not be refused.
fn run(folder: &Folder, line: &str) -> String {
    let output = Command::new("sh")
        .args(["-c", &format!("{PROGRAMS}; {line}")])
        .env("WARPFOLD", binary())
        .current_dir(folder.0.path())
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 1)), "{line}\n{errors}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_command_runs() {
    let mut lines: Vec<_> = (blocks("sh").into_iter().flat_map(str::lines))
        .map(|line| line.replace("cargo run --release -p warpfold --", "warpfold"))
        .filter(|line| line.starts_with("warpfold ") || line.contains("| warpfold "))
        .collect();
    lines.sort();
    lines.dedup();
    assert!(!lines.is_empty());
    let folder = inputs();
    for line in lines {
        assert_ne!(run(&folder, &line), "", "{line}");
    }
}

#[test]
fn every_transcript_is_what_its_command_prints() {
    let (folder, transcripts) = (inputs(), blocks("console"));
    assert!(!transcripts.is_empty());
    for exchange in transcripts.into_iter().flat_map(|block| block.split("$ ").skip(1)) {
        let (line, shown) = exchange.split_once('\n').unwrap();
        assert_eq!(run(&folder, line), shown, "{line}");
    }
}
