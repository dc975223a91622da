//! The page shows these programs and what they print, and no others.

use std::fs;
use std::process::Command;

const PAGE: &str = include_str!("../../../docs/writing-a-kernel.md");

/// Each program, and its files, in the order of the page.
const STEPS: [(&str, &[&str]); 6] = [
    (env!("CARGO_BIN_EXE_warps"), &["src/bin/warps.rs"]),
    (env!("CARGO_BIN_EXE_shuffles"), &["src/bin/shuffles.rs"]),
    (env!("CARGO_BIN_EXE_barrier"), &["src/bin/barrier.rs"]),
    (env!("CARGO_BIN_EXE_race"), &["src/bin/race.rs"]),
    (env!("CARGO_BIN_EXE_banks"), &["src/bin/banks.rs"]),
    (env!("CARGO_BIN_EXE_fold"), &["src/bin/fold/above.rs", "build.rs", "src/bin/fold/main.rs"]),
];

/// The page's blocks in `language`, each after the prose that leads up to it.
fn blocks(language: &str) -> Vec<(&'static str, &'static str)> {
    let pieces: Vec<_> = PAGE.split("```").collect();
    let (pairs, _) = pieces.as_chunks();
    let wanted = |&[prose, block]: &[&'static str; 2]| {
        Some((prose, block.strip_prefix(language)?.strip_prefix('\n')?))
    };
    pairs.iter().filter_map(wanted).collect()
}

#[test]
fn the_page_shows_each_file_under_its_name() {
    let (files, shown) = (STEPS.map(|(_, files)| files).concat(), blocks("rust"));
    assert_eq!(shown.len(), files.len());
    for (file, (prose, code)) in files.into_iter().zip(shown) {
        assert!(prose.trim_end().ends_with(&format!("`{file}`:")), "{file} is not named");
        assert_eq!(code, fs::read_to_string(file).unwrap(), "{file}");
    }
}

#[test]
fn the_page_shows_what_each_program_prints() {
    let shown = blocks("text");
    assert_eq!(shown.len(), STEPS.len());
    for ((program, _), (_, text)) in STEPS.into_iter().zip(shown) {
        let output = Command::new(program).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        // The GPU's line depends on the machine.
        let lines = printed.lines().filter(|line| !line.starts_with("gpu"));
        assert_eq!(Vec::from_iter(text.lines()), Vec::from_iter(lines), "{program}");
    }
}
