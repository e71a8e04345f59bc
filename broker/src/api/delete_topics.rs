//! DeleteTopics, by name or by id.

use std::sync::Arc;

use spliceway_protocol::messages::{
    AclOperation, DeletableTopic, DeleteTopicsRequest, DeleteTopicsResponse, DeletedTopic,
};
use spliceway_protocol::{ErrorCode, Uuid};
use spliceway_replication::{Image, Record, Topic};

use super::Context;
use crate::access::Resource;
use crate::controller::{Refusal, mark_repeated, topics};

pub(super) async fn handle(cx: &Context, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let by_name = |name| DeletableTopic { name: Some(name), topic_id: Uuid::ZERO };
    let asked = request.topic_names.into_iter().map(by_name).chain(request.topics).collect();
    // A topic is also repeated when it is given once by name and once by id.
    let image = cx.image();
    let asked = mark_repeated(asked, |asked| match find(&image, asked) {
        Ok(topic) if may_see(cx, &topic.name) => (None, topic.id),
        _ => (asked.name.clone(), asked.topic_id),
    });
    let results = cx.node().controller.change(&asked, false, |image, asked| {
        check_enabled(cx)?;
        let topic = find_deletable(cx, image, asked.get()?)?;
        Ok((Record::RemoveTopic { id: topic.id }, topic.clone()))
    });

    let responses = results.await.into_iter().zip(asked).map(|(result, asked)| {
        let (name, topic_id) = match &result {
            Ok(topic) => (Some(topic.name.clone()), topic.id),
            Err(refusal) => {
                (name_in_refusal(cx, &image, &asked.item, refusal), asked.item.topic_id)
            }
        };
        let (error_code, error_message) = Refusal::to_wire(result);
        DeletedTopic { name, topic_id, error_code, error_message }
    });
    DeleteTopicsResponse { responses: responses.collect(), ..Default::default() }
}

fn may_see(cx: &Context, name: &str) -> bool {
    cx.may(AclOperation::DELETE, Resource::Cluster) || cx.may_see_topic(name)
}

/// Whoever may describe a name learns that it is missing, and only they learn the name of an id.
fn find_deletable<'a>(
    cx: &Context,
    image: &'a Image,
    asked: &DeletableTopic,
) -> Result<&'a Arc<Topic>, Refusal> {
    if let Some(name) = asked.name.as_ref().filter(|name| !may_see(cx, name)) {
        cx.permit(AclOperation::DESCRIBE, Resource::Topic(name))?;
    }
    let topic = find(image, asked)?;
    match cx.permit_on_topic_or_cluster(AclOperation::DELETE, &topic.name) {
        Ok(()) => Ok(topic),
        Err(refusal) if may_see(cx, &topic.name) => Err(refusal),
        Err(Refusal { code, .. }) => {
            Err(Refusal::new(code, "The caller may not delete this topic."))
        }
    }
}

fn name_in_refusal(
    cx: &Context,
    image: &Image,
    asked: &DeletableTopic,
    refusal: &Refusal,
) -> Option<String> {
    let is_denied = refusal.code == ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    let named = image.topic_by_id(asked.topic_id).filter(|it| is_denied && may_see(cx, &it.name));
    asked.name.clone().or(named.map(|topic| topic.name.clone()))
}

fn check_enabled(cx: &Context) -> Result<(), Refusal> {
    if cx.node().settings.delete_topic_enable {
        return Ok(());
    }
    let code = if cx.version >= 3 {
        ErrorCode::TOPIC_DELETION_DISABLED
    } else {
        ErrorCode::INVALID_REQUEST
    };
    Err(Refusal::new(code, "Topic deletion is disabled by delete.topic.enable."))
}

fn find<'a>(image: &'a Image, asked: &DeletableTopic) -> Result<&'a Arc<Topic>, Refusal> {
    match (&asked.name, asked.topic_id) {
        (Some(name), Uuid::ZERO) => topics::find(image, name),
        (Some(_), _) | (None, Uuid::ZERO) => {
            Err(Refusal::invalid_request("Give either the name of a topic or its id."))
        }
        (None, id) => image.topic_by_id(id).ok_or_else(|| {
            Refusal::new(ErrorCode::UNKNOWN_TOPIC_ID, format!("No topic has the id {id}."))
        }),
    }
}
