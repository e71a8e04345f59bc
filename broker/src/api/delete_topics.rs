//! DeleteTopics, by name or by id.

use std::sync::Arc;

use spliceway_protocol::messages::{
    DeletableTopic, DeleteTopicsRequest, DeleteTopicsResponse, DeletedTopic,
};
use spliceway_protocol::{ErrorCode, Uuid};
use spliceway_replication::{Image, Record, Topic};

use super::Context;
use crate::controller::{Refusal, mark_repeated, topics};

pub(super) async fn handle(cx: &Context, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let by_name = |name| DeletableTopic { name: Some(name), topic_id: Uuid::ZERO };
    let asked = request.topic_names.into_iter().map(by_name).chain(request.topics).collect();
    // A topic is also repeated when it is given once by name and once by id.
    let image = cx.image();
    let asked = mark_repeated(asked, |asked| match find(&image, asked) {
        Ok(topic) => (None, topic.id),
        Err(_) => (asked.name.clone(), asked.topic_id),
    });
    let results = cx.node().controller.change(&asked, false, |image, asked| {
        check_enabled(cx)?;
        let topic = find(image, asked.get()?)?;
        Ok((Record::RemoveTopic { id: topic.id }, topic.clone()))
    });

    let responses = results.await.into_iter().zip(asked).map(|(result, asked)| {
        let (name, topic_id) = match &result {
            Ok(topic) => (Some(topic.name.clone()), topic.id),
            Err(_) => (asked.item.name, asked.item.topic_id),
        };
        let (error_code, error_message) = Refusal::to_wire(result);
        DeletedTopic { name, topic_id, error_code, error_message }
    });
    DeleteTopicsResponse { responses: responses.collect(), ..Default::default() }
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
