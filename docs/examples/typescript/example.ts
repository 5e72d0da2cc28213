// Stores a user's messages, prints a brief for the next prompt, and streams a turn if the server has a model.
import { randomUUID } from "node:crypto";
import { EventSourceParserStream } from "eventsource-parser/stream";
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

type Event = components["schemas"]["TurnEvent"] | components["schemas"]["ErrorEvent"];

const memory = createClient<paths>({
  baseUrl: process.env.COMIND_URL,
  headers: { Authorization: `Bearer ${process.env.COMIND_KEY}` },
});
// Take the user from your own authentication. With `within`, no id or context in a request reaches anybody else.
const query = { within: "users/ann" };

const added = await memory.POST("/v1/messages", {
  params: { query, header: { "Idempotency-Key": randomUUID() } },
  body: { messages: [{ role: "user", content: "I moved to Oslo in May." }], thread: "t1", speaker: "Ann" },
});
if (added.error) throw new Error(added.error.error.message);

const brief = await memory.POST("/v1/brief", {
  params: { query },
  body: { query: process.argv[2] ?? "Where does Ann live?", tokens: 500 },
});
if (brief.error) throw new Error(brief.error.error.message);
console.log(brief.data.text);

const turn = await memory.POST("/v1/turns/stream", {
  params: { query },
  body: { message: "Where do I live?", thread: "t2", speaker: "Ann" },
  parseAs: "stream",
});
if (turn.error) {
  console.log(`No turn: ${turn.error.error.message}`);
} else {
  let answer = "";
  const messages = turn.response.body!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  for await (const message of messages) {
    const event: Event = JSON.parse(message.data);
    if (event.type === "error") throw new Error(event.error.message);
    if (event.type === "text") answer += event.text;
    if (event.type === "revised") answer = "";
  }
  console.log(`Answer: ${answer}`);
}
