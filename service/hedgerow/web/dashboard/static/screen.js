// Turns a screen, as the service words it, into elements. An element comes as [tag, attributes, children].

import { chart } from "./chart.js";
import { clock, inFull } from "./clock.js";
import { make } from "./dom.js";

export function build(part) {
  if (typeof part === "string") return part;
  if (!Array.isArray(part)) return chart(part, build);
  const [tag, attributes, children] = part;
  if (tag === "time") {
    const time = new Date(attributes["data-time"]);
    return make(tag, { datetime: time.toISOString(), title: inFull(time) }, children.length ? children : clock(time));
  }
  if (attributes.class === "own-address") return new URL(".", location.href).href; // A proxy may stand between.
  return make(tag, attributes, children.map(build));
}
