// The graph itself. The canvas is as large as the viewport, and only visible rows are painted.

const ROW_HEIGHT = 19;
const NARROWEST_FRAME = 0.6;
const NARROWEST_LABEL = 26;

class Flames {
  // `look` supplies colour(frame), isDimmed(frame) and hover(frame, event).
  constructor(scroller, canvas, names, look) {
    Object.assign(this, { scroller, canvas, names, look, path: [], rows: [] });
    scroller.addEventListener("scroll", () => this.paint());
    canvas.addEventListener("pointermove", (event) => look.hover(this.boxAt(event)?.frame, event));
    canvas.addEventListener("pointerleave", () => look.hover(null));
    canvas.addEventListener("click", (event) => this.zoomTo(this.boxAt(event)));
    new ResizeObserver(() => this.layOut()).observe(scroller);
  }

  // Shows another tree, with widths by `side`, and keeps as much of the zoom as it still has.
  show(root, side) {
    Object.assign(this, { root, side });
    this.layOut();
  }

  zoomTo(box) {
    if (!box) return;
    this.path = [];
    for (; box.parent; box = box.parent) this.path.push(box.frame.name);
    this.path.reverse();
    this.layOut();
  }

  children(frame) {
    const byName = (a, b) => (this.names[a.name] < this.names[b.name] ? -1 : 1);
    return frame.children ??= frame.unfold().sort(byName);
  }

  layOut() {
    if (!this.root) return;
    const width = this.scroller.clientWidth;
    let focus = { frame: this.root, x: 0, width, parent: null };
    this.rows = [[focus]];
    for (const name of this.path) {
      const frame = this.children(focus.frame).find((child) => child.name === name && child[this.side]);
      if (!frame) break;
      focus.isAboveZoom = true;
      focus = { frame, x: 0, width, parent: focus };
      this.rows.push([focus]);
    }
    const scale = width / (focus.frame[this.side] || 1);
    for (let row = this.rowBelow([focus], scale); row.length; row = this.rowBelow(row, scale)) {
      this.rows.push(row);
    }
    this.canvas.parentElement.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.paint();
  }

  rowBelow(row, scale) {
    const below = [];
    for (const parent of row) {
      let x = parent.x;
      for (const frame of this.children(parent.frame)) {
        const width = frame[this.side] * scale;
        if (width >= NARROWEST_FRAME) below.push({ frame, x, width, parent });
        x += width;
      }
    }
    return below;
  }

  boxAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
    return row?.find((box) => event.offsetX >= box.x && event.offsetX < box.x + box.width);
  }

  paint() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    Object.assign(this.canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    const context = freshContext(this.canvas, clientWidth, clientHeight);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    const textColour = themeColour("--text");
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    this.rows.slice(first, first + clientHeight / ROW_HEIGHT + 2).forEach((row, index) => {
      const y = (first + index) * ROW_HEIGHT - scrollTop;
      for (const { frame, x, width, isAboveZoom } of row) {
        context.globalAlpha = isAboveZoom || this.look.isDimmed(frame) ? 0.45 : 1;
        context.fillStyle = this.look.colour(frame);
        context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
        if (width < NARROWEST_LABEL) continue;
        context.fillStyle = textColour;
        context.fillText(fitName(context, this.names[frame.name], width - 8), x + 4, y + ROW_HEIGHT / 2);
      }
    });
  }
}

// Drops modules from the front while that helps, and only then cuts the end.
function fitName(context, name, width) {
  const fits = (text) => context.measureText(text).width <= width;
  if (fits(name)) return name;
  let rest = name.slice(-400).replace(/^<(.*?)(?: as [^>]*)?>(?=::)/, "$1").replace(/::<impl [^>]*>/, "");
  while (!fits(rest) && /::[^{]/.test(rest)) rest = rest.slice(rest.indexOf("::") + 2);
  if (fits(rest)) return rest;
  let length = Math.floor(rest.length * width / context.measureText(rest).width);
  while (length > 1 && !fits(`${rest.slice(0, length)}…`)) length--;
  return `${rest.slice(0, length)}…`;
}

