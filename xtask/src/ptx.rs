//! Cuts the compiler's output into one self-contained module for each entry.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, ensure};

use crate::catalog::{Kernel, Kind};

const BANNER: &str = "// @generated from kernels-gpu by `cargo xtask build-ptx`. Do not edit.";
/// Loops are unrolled in the source where it pays. This stops the driver from doing it again.
const NO_UNROLL: &str = ".pragma \"nounroll\";";
/// What every module repeats: the target, and the name of dynamic shared memory.
const HEADER_DIRECTIVES: [&str; 4] = [".version", ".target", ".address_size", ".extern .shared"];

/// The compiler's output, without comments, indentation or empty lines.
pub struct Listing<'a> {
    header: Vec<&'a str>,
    /// The functions and variables outside the entries, which a module leaves behind.
    symbols: HashSet<&'a str>,
    entries: HashMap<&'a str, Entry<'a>>,
}

#[derive(Default)]
struct Entry<'a> {
    signature: Vec<&'a str>,
    body: Vec<&'a str>,
}

impl<'a> Listing<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut listing = Self { header: vec![], symbols: HashSet::new(), entries: HashMap::new() };
        let mut lines = text
            .lines()
            .map(|line| line.split_once("//").map_or(line, |(code, _)| code).trim())
            .filter(|line| !line.is_empty());
        while let Some(line) = lines.next() {
            if HEADER_DIRECTIVES.iter().any(|directive| line.starts_with(directive)) {
                listing.header.push(line);
            } else if line == "{" {
                take_body(&mut lines);
            } else if let Some(rest) = line.strip_prefix(".visible .entry ") {
                let rest_of_signature = lines.by_ref().take_while(|&line| line != "{");
                let signature = [line].into_iter().chain(rest_of_signature).collect();
                let entry = Entry { signature, body: take_body(&mut lines) };
                listing.entries.insert(rest.trim_end_matches(['(', ')']), entry);
            } else {
                listing.symbols.extend(declared_symbol(line));
            }
        }
        listing
    }

    /// The module for `kernel`. Its text does not depend on what else was compiled with it.
    pub fn module(&self, kernel: &Kernel) -> Result<String> {
        let entry = self.entries.get(kernel.name).context("the compiler did not emit it")?;
        self.check(entry, kernel.params_size)?;
        let bounds = match kernel.kind {
            Kind::Production { threads, blocks_per_multiprocessor: blocks, .. } => {
                vec![format!(".maxntid {threads}"), format!(".minnctapersm {blocks}")]
            }
            Kind::Lab => vec![],
        };
        let lines = ([BANNER].iter().chain(&self.header).chain(&[NO_UNROLL]))
            .chain(&entry.signature)
            .copied()
            .chain(bounds.iter().map(String::as_str))
            .chain(["{"])
            .chain(entry.body.iter().copied());
        Ok(normalise(lines))
    }

    fn check(&self, entry: &Entry, params_size: usize) -> Result<()> {
        ensure!(self.header.contains(&".address_size 64"), "its addresses are not 64 bits wide");

        let params: Vec<_> = entry.signature.iter().filter(|l| l.starts_with(".param")).collect();
        ensure!(
            matches!(params[..], [only] if only.contains(" .b8 ")
                && only.ends_with(&format!("[{params_size}]"))),
            "it takes {params:?}, but the host passes one struct of {params_size} bytes"
        );

        let used: BTreeSet<_> = (entry.body.iter().flat_map(|line| words(line)))
            .filter(|&word| word == "call" || self.symbols.contains(word))
            .collect();
        ensure!(
            used.is_empty(),
            "it needs {used:?}; a kernel must not panic, recurse or index a constant table"
        );
        Ok(())
    }
}

/// The lines after an opening brace, up to and including the brace that closes it.
fn take_body<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut body = Vec::new();
    let mut depth = 1;
    for line in lines {
        body.push(line);
        depth = depth + line.matches('{').count() - line.matches('}').count();
        if depth == 0 {
            break;
        }
    }
    body
}

/// The name in a declaration such as `.global .align 1 .b8 NAME[2] = {1, 2};` or
/// `.func (.param .b32 func_retval0) NAME(`.
fn declared_symbol(line: &str) -> Option<&str> {
    let declaration = line.split(['[', '=', ';']).next()?;
    let mut directives = declaration.split_whitespace();
    if directives.clone().any(|word| word == ".func") {
        words(line).last()
    } else if directives.any(|word| matches!(word, ".global" | ".const" | ".shared")) {
        words(declaration).last()
    } else {
        None
    }
}

fn ends_word(c: char) -> bool {
    !(c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%'))
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(ends_word).filter(|word| !word.is_empty())
}

/// Joins lines, with one space between words, and renames what LLVM numbers across a whole file.
fn normalise<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut labels = HashMap::new();
    let mut text = String::new();
    for line in lines {
        for piece in line.split_inclusive(ends_word) {
            let word = piece.trim_end_matches(ends_word);
            if word.starts_with("$L_") {
                let next = labels.len();
                text += &format!("$L{}", labels.entry(word).or_insert(next));
            } else if word.starts_with("__local_depot") {
                text += "__local_depot";
            } else {
                text += word;
            }
            match &piece[word.len()..] {
                " " | "\t" if text.ends_with(' ') => {}
                "\t" => text += " ",
                separator => text += separator,
            }
        }
        text += "\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: Kernel = Kernel {
        name: "sum",
        params_size: 24,
        shard: 0,
        kind: Kind::Production { threads: 256, blocks_per_multiprocessor: 4, stages: false },
    };

    /// The compiler's output when `sum` is function number `position` and contains `instruction`.
    fn output(position: u32, instruction: &str) -> String {
        format!(
            "//\n.version 7.5\n.target sm_80\n.address_size 64\n
            .extern .shared .align 16 .b8 smem[];
            .global .align 1 .b8 anon_$_1[2] = {{1, 2}};
            .func  (.param .b32 func_retval0) helper(\n.param .b32 helper_param_0\n)\n{{\nret;\n}}
            .visible .entry other()\n{{\nret;\n}}
            .visible .entry sum( // @sum
                .param .align 8 .b8 sum_param_0[24]
            )
            {{
                .local .align 8 .b8 \t__local_depot{position}[8];
            $L__BB{position}_7:
                {{\n{instruction}\n}}
                @%p1 bra \t$L__BB{position}_7;
            }}"
        )
    }

    fn module(output: &str) -> Result<String> {
        Listing::parse(output).module(&KERNEL)
    }

    #[test]
    fn a_module_is_the_same_at_any_position() {
        let expected = format!(
            "{BANNER}\n.version 7.5\n.target sm_80\n.address_size 64\n\
             .extern .shared .align 16 .b8 smem[];\n{NO_UNROLL}\n\
             .visible .entry sum(\n.param .align 8 .b8 sum_param_0[24]\n)\n\
             .maxntid 256\n.minnctapersm 4\n{{\n.local .align 8 .b8 __local_depot[8];\n\
             $L0:\n{{\nmov.u32 %r1, smem;\n}}\n@%p1 bra $L0;\n}}\n"
        );
        for position in [0, 117] {
            assert_eq!(module(&output(position, "mov.u32 %r1, smem;")).unwrap(), expected);
        }
    }

    #[test]
    fn a_module_that_cannot_stand_alone_or_fit_the_host_is_refused() {
        let clean = output(0, "ret;");
        for (output, cause) in [
            (output(0, "call.uni (retval0), helper, (param0);"), "helper"),
            (output(0, "call %rd1, (), prototype_0;"), "call"),
            (output(0, "mov.b64 %rd1, anon_$_1;"), "anon_$_1"),
            (clean.replace("[24]", "[16]"), "one struct of 24 bytes"),
            (clean.replace("address_size 64", "address_size 32"), "64 bits"),
            (clean.replace("entry sum", "entry product"), "did not emit"),
        ] {
            let error = module(&output).unwrap_err().to_string();
            assert!(error.contains(cause), "{cause}: {error}");
        }
    }
}
