//! Opening the data directories, and finding out what is in them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use foldhash::HashMap;
use spliceway_protocol::BrokerId;
use spliceway_replication::{Image, Topic};
use spliceway_storage::{DataDir, Handles, PartitionName, StorageError};
use tokio::task::JoinSet;

use super::host::Host;
use super::known_dirs::KnownDirs;
use crate::settings::Settings;
use crate::volume::Volume;

/// Changes to the checkpoints gather for this long before they are saved.
const CHECKPOINT_DELAY: Duration = Duration::from_secs(1);

/// Partition directories that one job looks at.
const SURVEY_CHUNK: usize = 256;

/// Locks every data directory. One that is broken or missing is left out, unless all are.
pub fn open(settings: &Settings, host: &Host, known: &KnownDirs) -> Result<Vec<Arc<Volume>>> {
    let handles = Handles::new(host.max_open_files);
    let mut volumes = Vec::new();
    for (index, path) in settings.log_dirs.iter().enumerate() {
        let path = std::path::absolute(path)
            .with_context(|| format!("cannot locate {}", path.display()))?;
        if known.is_missing(&path) {
            tracing::error!(
                "{} has been used and is now missing or empty, so its partitions are offline: \
                 mount it and restart, or delete its line from {} to start them again empty",
                path.display(),
                known.file().display()
            );
            volumes.push(Arc::new(Volume::new(index, path, None, host.core_set)?));
            continue;
        }
        let dir = match Volume::open_dir(&path, &handles) {
            Ok(dir) => Some(dir),
            Err(error @ StorageError::Io { .. }) if settings.log_dirs.len() > 1 => {
                tracing::error!(
                    "{} and its partitions are offline until the next start: {error}",
                    path.display()
                );
                None
            }
            Err(error @ StorageError::Io { .. }) => {
                bail!("{error}: fix that, or choose another --data-dir")
            }
            Err(error) => return Err(error.into()),
        };
        volumes.push(Arc::new(Volume::new(index, path, dir, host.core_set)?));
    }
    if volumes.iter().all(|volume| volume.has_failed()) {
        bail!("none of the directories of --data-dir can be used");
    }
    Ok(volumes)
}

/// Finds the volume of each partition that is on disk. The directories of deleted topics, and of
/// replicas that have moved away, are removed, and those that no topic accounts for are set aside.
pub async fn survey(
    volumes: &[Arc<Volume>],
    image: &Arc<Image>,
    node: BrokerId,
) -> Result<HashMap<PartitionName, Arc<Volume>>> {
    let mut jobs = JoinSet::new();
    for (volume, dir) in volumes.iter().filter_map(|volume| Some((volume, volume.dir()?))) {
        for names in dir.partitions()?.chunks(SURVEY_CHUNK) {
            let (volume, dir, image, mut names) =
                (volume.clone(), dir.clone(), image.clone(), names.to_vec());
            jobs.spawn(async move {
                let sort_out = move || {
                    names.retain(|name| is_current(&dir, name, &image, node));
                    names
                };
                (volume.files.run(sort_out).await, volume)
            });
        }
    }
    let mut found = HashMap::<_, Arc<Volume>>::default();
    for (names, volume) in jobs.join_all().await {
        for name in names {
            if let Some(other) = found.get(&name) {
                bail!(
                    "{name} is in both {} and {}: move one of them away",
                    other.path.display(),
                    volume.path.display()
                );
            }
            found.insert(name, volume.clone());
        }
    }
    Ok(found)
}

fn is_current(dir: &Arc<DataDir>, name: &PartitionName, image: &Image, node: BrokerId) -> bool {
    let topic =
        image.topic(&name.topic).filter(|topic| (name.index as usize) < topic.partitions.len());
    let is_here = |topic: &Topic| topic.partitions[name.index as usize].replicas.contains(&node);
    let cleared = match (dir.topic_id(name), topic) {
        (Ok(Some(id)), _) if image.was_removed(id) => dir.remove(name),
        (Ok(Some(id)), Some(topic)) if id != topic.id => dir.set_aside(name),
        // If its id cannot be read, opening it reports why.
        (_, Some(topic)) if is_here(topic) => return true,
        (Ok(Some(_)), Some(_)) => dir.remove(name),
        _ => dir.set_aside(name),
    };
    cleared.inspect_err(|error| tracing::error!("{error}")).is_err() && topic.is_some()
}

/// Deletes the files of removed partitions: now, and soon after each removal.
pub async fn keep_purging(volume: Arc<Volume>) {
    while let Some(dir) = volume.dir() {
        if let Err(error) = volume.background.run(move || dir.purge()).await {
            tracing::warn!("{error}");
            volume.judge(&error);
        }
        volume.partition_removed.notified().await;
    }
}

/// Saves a volume's checkpoints soon after each change.
pub async fn keep_checkpoints(volume: Arc<Volume>) {
    loop {
        volume.checkpoint_changed.notified().await;
        tokio::time::sleep(CHECKPOINT_DELAY).await;
        if let Err(error) = volume.save_checkpoints().await {
            tracing::warn!("{error}");
        }
    }
}
