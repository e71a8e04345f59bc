//! Plans changes to the settings of topics and brokers.

use std::collections::HashSet;

use indexmap::IndexSet;
use spliceway_protocol::messages::{
    ConfigEdit, ConfigOperation, CreatableTopic, IncrementalAlterConfigsResource, ResourceType,
};
use spliceway_protocol::{BrokerId, ErrorCode};
use spliceway_replication::{ConfigTarget, Configs, Image, Record};

use super::{Plan, Refusal, topics};
use crate::settings::{Layers, Scope, Settings, quote};

/// The longest string that a response can hold.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

/// What becomes of the settings that a request does not name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unnamed {
    Keep,
    Delete,
}

/// Whose settings a resource stands for. A broker without a name is the default for all brokers.
pub fn target(
    image: &Image,
    resource_type: ResourceType,
    name: &str,
) -> Result<ConfigTarget, Refusal> {
    match resource_type {
        ResourceType::TOPIC => {
            topics::check_name(name)?;
            Ok(ConfigTarget::Topic(topics::find(image, name)?.id))
        }
        ResourceType::BROKER if name.is_empty() => Ok(ConfigTarget::Cluster),
        ResourceType::BROKER => {
            let broker = name.parse().ok().and_then(|id| image.broker(BrokerId(id)));
            let unknown =
                || Refusal::invalid_request(format!("There is no broker '{}'.", quote(name)));
            Ok(ConfigTarget::Broker(broker.ok_or_else(unknown)?.id()))
        }
        _ => Err(Refusal::invalid_request("Only topics and brokers have settings in Spliceway.")),
    }
}

pub fn alter(
    settings: &Settings,
    image: &Image,
    node: BrokerId,
    resource: &IncrementalAlterConfigsResource,
    unnamed: Unnamed,
) -> Plan<()> {
    check_edits(&resource.configs)?;
    if resource.resource_type == ResourceType::TOPIC && resource.resource_name.is_empty() {
        return Err(Refusal::invalid_request("Set defaults for topics on the brokers."));
    }
    let target = target(image, resource.resource_type, &resource.resource_name)?;
    let assumed = image.configs(target).cloned().unwrap_or_default();
    let layers = Layers::new(settings, image, node);
    let scope = Scope::of(target);
    // Kafka has a different code for each.
    let refuse = |message: String| match scope {
        Scope::Topic => invalid_config(message),
        Scope::Broker => Refusal::invalid_request(message),
    };

    let mut configs = if unnamed == Unnamed::Keep { assumed.clone() } else { Configs::new() };
    for edit in &resource.configs {
        match edited(layers.with(target, &configs), scope, edit)? {
            Some(text) => {
                let text = scope.accept(&edit.name, &text).map_err(refuse)?;
                configs.insert(edit.name.clone(), text)
            }
            None => configs.remove(&edit.name),
        };
    }
    layers.with(target, &configs).check().map_err(refuse)?;
    Ok((Record::SetConfigs { target, assumed, configs }, ()))
}

pub(super) fn for_new_topic(
    layers: Layers<'_>,
    topic: &CreatableTopic,
) -> Result<Configs, Refusal> {
    let mut configs = Configs::new();
    for config in &topic.configs {
        let text = config.value.as_ref().ok_or_else(|| invalid_config(no_value(&config.name)))?;
        let text = Scope::Topic.accept(&config.name, text).map_err(invalid_config)?;
        configs.insert(config.name.clone(), text);
    }
    if !configs.is_empty() {
        layers.with_topic(&configs).check().map_err(invalid_config)?;
    }
    Ok(configs)
}

fn check_edits(edits: &[ConfigEdit]) -> Result<(), Refusal> {
    let mut names = HashSet::new();
    for ConfigEdit { name, operation, value } in edits {
        if !names.insert(name) {
            return Err(Refusal::invalid_request(format!("{} is named twice.", quote(name))));
        }
        if value.is_none() && *operation != ConfigOperation::DELETE {
            return Err(Refusal::invalid_request(no_value(name)));
        }
    }
    Ok(())
}

/// The text that a setting has after `edit`, if any.
fn edited(layers: Layers<'_>, scope: Scope, edit: &ConfigEdit) -> Result<Option<String>, Refusal> {
    let name = quote(&edit.name);
    let given = edit.value.iter().flat_map(|text| text.split(',')).map(str::trim);
    let present = || {
        let items = layers.items(scope, &edit.name);
        items.ok_or_else(|| invalid_config(format!("{name} is not a list that can be changed.")))
    };
    let items = match edit.operation {
        ConfigOperation::SET => return Ok(edit.value.clone()),
        ConfigOperation::DELETE => return Ok(None),
        ConfigOperation::APPEND => {
            let all = present()?.into_iter().chain(given.map(String::from));
            Vec::from_iter(IndexSet::<_>::from_iter(all))
        }
        ConfigOperation::SUBTRACT => {
            let gone: HashSet<_> = given.collect();
            present()?.into_iter().filter(|item| !gone.contains(item.as_str())).collect()
        }
        ConfigOperation(other) => {
            return Err(Refusal::invalid_request(format!("Unknown operation {other} on {name}.")));
        }
    };
    let text = items.join(",");
    if text.len() > MAX_VALUE_BYTES {
        return Err(invalid_config(format!(
            "{name} would be longer than {MAX_VALUE_BYTES} bytes."
        )));
    }
    Ok(Some(text))
}

fn no_value(name: &str) -> String {
    format!("The value of {} may not be null.", quote(name))
}

fn invalid_config(message: String) -> Refusal {
    Refusal::new(ErrorCode::INVALID_CONFIG, message)
}
