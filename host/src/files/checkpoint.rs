//! A checkpoint in shards: an index that says which `.safetensors` file holds each tensor.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::TensorFile;
use super::error::{Cause, FileError, Place, listed};
use super::open::Member;
use super::safetensors::{self, HEADER_LIMIT};
use crate::DType;

/// The one checkpoint in a folder: an index, or a `.safetensors` file.
pub(super) fn folder(path: &Path, dtype: Option<DType>) -> Result<TensorFile, FileError> {
    let failed = |cause| Place::file(path).error(cause);
    let names = file_names(path).map_err(|error| failed(error.into()))?;
    let (file, stale) = match choose(&names).map_err(failed)? {
        Choice::Index(name) => return index(&path.join(name), dtype),
        Choice::File { name, stale_index } => (path.join(name), stale_index),
    };
    let members = shard(&file, dtype).map_err(|cause| Place::file(&file).error(cause))?;
    let mut checkpoint = TensorFile::new(path, members);
    if let Some(stale) = stale {
        checkpoint.note(&path.join(stale), &format!("ignored in favour of {}", file.display()));
    }
    checkpoint.paths = vec![file];
    Ok(checkpoint)
}

fn file_names(folder: &Path) -> io::Result<BTreeSet<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
    // macOS leaves a hidden `._` twin of each file on other file systems.
    names
        .filter(|name: &io::Result<String>| !name.as_ref().is_ok_and(|n| n.starts_with('.')))
        .collect()
}

enum Choice<'a> {
    Index(&'a str),
    File { name: &'a str, stale_index: Option<&'a str> },
}

fn choose(names: &BTreeSet<String>) -> Result<Choice<'_>, Cause> {
    let matching = |test: fn(&str) -> bool| -> Vec<&str> {
        names.iter().map(String::as_str).filter(|name| test(name)).collect()
    };
    let several =
        |names: &[&str]| Cause::SeveralCheckpoints(names.iter().map(Into::into).collect());
    let mut indexes = matching(|name| name.ends_with(".safetensors.index.json"));
    if indexes.is_empty() {
        indexes = matching(|name| stem_and_variant(name).is_some());
    }
    // Saving in one file leaves the index of an earlier save behind, so transformers prefers the file.
    let unsharded = |index: &str| {
        let (stem, variant) = stem_and_variant(index)?;
        let [plain, varied] = ["", &variant].map(|variant| format!("{stem}{variant}.safetensors"));
        names.get(&plain).or(names.get(&varied))
    };
    match indexes[..] {
        [] => {}
        [index] => {
            let file = |name| Choice::File { name, stale_index: Some(index) };
            return Ok(unsharded(index).map(String::as_str).map_or(Choice::Index(index), file));
        }
        _ => return Err(several(&indexes)),
    }
    let files = matching(|name| name.ends_with(".safetensors"));
    match files[..] {
        [] => Err(Cause::NoCheckpoint),
        [first, ..] if files.iter().all(|name| shard_count(name) > 1) => {
            Err(Cause::NoIndex { shard: first.into(), count: shard_count(first) })
        }
        [name] => Ok(Choice::File { name, stale_index: None }),
        _ => Err(several(&files)),
    }
}

/// `model` and `.fp16` for `model.safetensors.index.fp16.json`; `None` unless it names an index.
fn stem_and_variant(name: &str) -> Option<(&str, String)> {
    let (stem, rest) = name.strip_suffix(".json")?.split_once(".safetensors")?;
    rest.contains(".index").then(|| (stem, rest.replacen(".index", "", 1)))
}

/// 2 for `model-00001-of-00002.safetensors`, and 1 for a name without such numbers.
fn shard_count(name: &str) -> usize {
    let numbered = name.rsplit_once("-of-");
    let numbered = numbered.filter(|(start, _)| start.ends_with(|c: char| c.is_ascii_digit()));
    numbered.and_then(|(_, end)| end.split(['.', '-', '_']).next()?.parse().ok()).unwrap_or(1)
}

/// The tensors that an index names, shard by shard.
pub(super) fn index(path: &Path, dtype: Option<DType>) -> Result<TensorFile, FileError> {
    let shards = names_by_shard(path).map_err(|cause| Place::file(path).error(cause))?;
    let mut checkpoint = TensorFile::new(path, Vec::new());
    let count = shards.keys().map(|file| shard_count(&file.to_string_lossy())).max().unwrap_or(0);
    if shards.len() < count {
        checkpoint.note(path, &format!("it names only {} of {count} shards", shards.len()));
    }
    for (file, mut names) in shards {
        let file = path.with_file_name(file);
        let found = shard(&file, dtype).map_err(|cause| match cause {
            Cause::Read(error) if error.kind() == io::ErrorKind::NotFound => {
                Place::file(&file).error(Cause::MissingShard(path.to_owned()))
            }
            cause => Place::file(&file).error(cause),
        })?;
        let (named, omitted): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|(name, _)| names.remove(name));
        if let Some(name) = names.first() {
            let problem = format!("it puts {name:?} in {}, which lacks it", file.display());
            return Err(Place::file(path).error(Cause::BadIndex(problem)));
        }
        if !omitted.is_empty() {
            let omitted = listed(omitted.iter().map(|(name, _)| format!("{name:?}")));
            checkpoint.note(&file, &format!("not read, since the index omits them: {omitted}"));
        }
        checkpoint.members.extend(named);
        checkpoint.paths.push(file);
    }
    Ok(checkpoint)
}

fn shard(path: &Path, dtype: Option<DType>) -> Result<Vec<Member>, Cause> {
    safetensors::members(path, &File::open(path)?, dtype)
}

fn names_by_shard(path: &Path) -> Result<BTreeMap<PathBuf, BTreeSet<String>>, Cause> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a \"weight_map\"")]
    struct Index {
        weight_map: BTreeMap<String, PathBuf>,
    }

    let file = File::open(path)?;
    let length = file.metadata()?.len();
    if length > HEADER_LIMIT {
        let problem = format!("it is {length} bytes long, and the limit is {HEADER_LIMIT}");
        return Err(Cause::BadIndex(problem));
    }
    let index: Index = serde_json::from_reader(BufReader::new(file.take(HEADER_LIMIT)))
        .map_err(|error| Cause::BadIndex(error.to_string()))?;
    let mut shards = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, file) in index.weight_map {
        if !file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Cause::BadIndex(format!("{file:?} is no file in its folder")));
        }
        if file.extension().is_some_and(|extension| extension == "bin") {
            return Err(Cause::Pickle);
        }
        shards.entry(file).or_default().insert(name);
    }
    Ok(shards)
}
