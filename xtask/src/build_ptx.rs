//! `build-ptx`: brings the committed PTX into line with the source.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use warpfold_builder::{Build, Module, compress};
use warpfold_kernels::archive;

use crate::{
    all_or_report,
    catalog::{self, Kernel},
    in_parallel, root,
};

/// Every user downloads the modules, and every binary embeds them.
const MAX_TOTAL_BYTES: u64 = 6_000_000;

/// With `check`, changes nothing and fails if anything would have changed.
pub fn run(check: bool, only: Option<&str>) -> Result<()> {
    let (wanted, all) = (catalog::select(only)?, catalog::select(None)?);
    let mut compiled = compile(only)?;
    compiled.retain(|name, _| wanted.iter().any(|kernel| kernel.name == name));
    for Kernel { name, params_size, .. } in &wanted {
        let module =
            compiled.get(*name).with_context(|| format!("the compiler did not emit {name}"))?;
        ensure!(
            module.params_size == *params_size,
            "{name} takes {} bytes, but the host passes one struct of {params_size}",
            module.params_size
        );
    }

    let files = all.chunk_by(|a, b| a.path == b.path);
    let files: Vec<_> =
        files.filter(|file| file.iter().any(|kernel| compiled.contains_key(kernel.name))).collect();
    let changes = all_or_report(in_parallel(0..2, |worker| {
        files.iter().skip(worker).step_by(2).map(|file| update(file, &compiled, check)).collect()
    }))?;
    let mut orphans = catalog::stored_files()?;
    orphans.retain(|file| only.is_none() && all.iter().all(|kernel| kernel.path != *file));
    let changed = changes.iter().filter(|&&is_changed| is_changed).count() + orphans.len();
    if check {
        orphans.iter().for_each(|file| eprintln!("stale: {}", file.display()));
        ensure!(changed == 0, "{changed} files are stale: run `cargo xtask build-ptx`");
    }
    orphans.iter().try_for_each(fs::remove_file)?;

    let mut total = 0;
    for file in catalog::stored_files()? {
        total += fs::metadata(file)?.len();
    }
    let text: usize = compiled.values().map(|module| module.text.len()).sum();
    println!(
        "{} modules compiled ({} KB of text), {changed} files changed; {} KB stored in all",
        compiled.len(),
        text / 1000,
        total / 1000
    );
    ensure!(
        total <= MAX_TOTAL_BYTES,
        "the PTX takes {total} bytes; the limit is {MAX_TOTAL_BYTES}"
    );
    Ok(())
}

/// At least the modules whose names contain `only`. Two compilers share a whole build.
fn compile(only: Option<&str>) -> Result<HashMap<String, Module>> {
    let settings = match only {
        Some(text) => vec![("WARPFOLD_ONLY", text)],
        None => vec![("WARPFOLD_SHARD", "0"), ("WARPFOLD_SHARD", "1")],
    };
    let builds = in_parallel(settings.into_iter().enumerate(), |(index, setting)| {
        let (package, target) =
            (&root().join("kernels-gpu"), &root().join(format!("target/ptx-{index}")));
        vec![Build { package, target, features: "entries", environment: &[setting] }.compile()]
    });
    Ok(all_or_report(builds)?
        .into_iter()
        .flatten()
        .map(|module| (module.name.clone(), module))
        .collect())
}

/// Tells whether the file of `kernels` differs from what was `compiled`, and unless `check`, mends it.
fn update(kernels: &[Kernel], compiled: &HashMap<String, Module>, check: bool) -> Result<bool> {
    let (path, is_archived) = (&kernels[0].path, kernels[0].is_archived());
    let mut text = String::new();
    for kernel in kernels {
        let module = compiled
            .get(kernel.name)
            .map_or_else(|| kernel.read(), |module| Ok(module.text.clone()))?;
        text += &if is_archived { archive::encode(&module) } else { module };
    }
    let stored = fs::read(path).and_then(|bytes| match is_archived {
        true => archive::modules(&bytes).map(|module| Ok(module? + "\0")).collect(),
        false => String::from_utf8(bytes).map_err(std::io::Error::other),
    });
    if stored.is_ok_and(|stored| stored == text) {
        return Ok(false);
    }
    if check {
        eprintln!("stale: {}", path.display());
    } else {
        fs::create_dir_all(path.parent().expect("a file is in a folder"))
            .and_then(|()| fs::write(path, if is_archived { compress(&text) } else { text.into() }))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(true)
}
