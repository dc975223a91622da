//! A checkpoint in shards: an index that says which `.safetensors` file holds each tensor.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use super::error::{Cause, FileError, Place};
use super::open::Member;
use super::safetensors::{self, HEADER_LIMIT};
use crate::DType;

/// The tensors of the one index in a folder or, if it has none, of its one `.safetensors` file.
pub(super) fn folder(path: &Path, dtype: Option<DType>) -> Result<Vec<Member>, FileError> {
    let find = |suffix: &str| -> Result<Option<PathBuf>, Cause> {
        let mut names = Vec::new();
        for entry in fs::read_dir(path)? {
            let name = entry?.file_name();
            // macOS leaves a hidden `._` twin of each file on other file systems.
            let text = name.to_string_lossy();
            if text.ends_with(suffix) && !text.starts_with('.') {
                names.push(PathBuf::from(name));
            }
        }
        names.sort();
        if names.len() > 1 {
            return Err(Cause::SeveralCheckpoints(names));
        }
        Ok(names.pop().map(|name| path.join(name)))
    };
    let failed = |cause| Place::file(path).error(cause);
    if let Some(found) = find(".safetensors.index.json").map_err(failed)? {
        return index(&found, dtype);
    }
    let found = find(".safetensors").map_err(failed)?.ok_or_else(|| failed(Cause::NoCheckpoint))?;
    shard(&found, dtype).map_err(|cause| Place::file(&found).error(cause))
}

/// The tensors that an index names, shard by shard.
pub(super) fn index(path: &Path, dtype: Option<DType>) -> Result<Vec<Member>, FileError> {
    let mut members = Vec::new();
    for (file, mut names) in names_by_shard(path).map_err(|cause| Place::file(path).error(cause))? {
        let file = path.with_file_name(file);
        let found = shard(&file, dtype).map_err(|cause| match cause {
            Cause::Read(error) if error.kind() == io::ErrorKind::NotFound => {
                Place::file(&file).error(Cause::MissingShard(path.to_owned()))
            }
            cause => Place::file(&file).error(cause),
        })?;
        members.extend(found.into_iter().filter(|(name, _)| names.remove(name)));
        if let Some(name) = names.first() {
            let problem = format!("it puts {name:?} in {}, which lacks it", file.display());
            return Err(Place::file(path).error(Cause::BadIndex(problem)));
        }
    }
    Ok(members)
}

fn shard(path: &Path, dtype: Option<DType>) -> Result<Vec<Member>, Cause> {
    safetensors::members(path, &File::open(path)?, dtype)
}

fn names_by_shard(path: &Path) -> Result<BTreeMap<PathBuf, BTreeSet<String>>, Cause> {
    let text = BufReader::new(File::open(path)?.take(HEADER_LIMIT));
    let index: serde_json::Value =
        serde_json::from_reader(text).map_err(|error| Cause::BadIndex(error.to_string()))?;
    let weights = index["weight_map"].as_object();
    let mut shards = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, shard) in weights.ok_or(Cause::BadIndex("it has no \"weight_map\"".into()))? {
        let file = shard.as_str().map(PathBuf::from).filter(|file| {
            file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        });
        let file =
            file.ok_or_else(|| Cause::BadIndex(format!("{shard} is no file in its folder")))?;
        if file.extension().is_some_and(|extension| extension == "bin") {
            return Err(Cause::Pickle);
        }
        shards.entry(file).or_default().insert(name.clone());
    }
    Ok(shards)
}
