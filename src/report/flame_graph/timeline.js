// A bar for each window, on which to drag a range. A gap in the recording is a dashed line.

class Timeline {
  // `windows` are [start, end] in milliseconds, in order. `range` is null, or two positions in them.
  constructor(canvas, windows, onChange) {
    Object.assign(this, { canvas, windows, range: null, values: [] });
    const windowAt = (event) => {
      const position = Math.floor(event.offsetX / canvas.clientWidth * windows.length);
      return Math.min(Math.max(position, 0), windows.length - 1);
    };
    let anchor = null;
    const select = (event) => {
      const range = [anchor, windowAt(event)].sort((a, b) => a - b);
      if (String(range) === String(this.range)) return;
      this.range = range;
      onChange();
    };
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      anchor = windowAt(event);
      select(event);
    });
    canvas.addEventListener("pointermove", (event) => anchor === null || select(event));
    canvas.addEventListener("lostpointercapture", () => { anchor = null; });
    canvas.addEventListener("dblclick", () => {
      this.range = null;
      onChange();
    });
    new ResizeObserver(() => this.paint()).observe(canvas);
  }

  includes(position) {
    return !this.range || (position >= this.range[0] && position <= this.range[1]);
  }

  // The recorded time within the range, and outside it.
  durations() {
    const sums = [0, 0];
    this.windows.forEach(([start, end], position) => {
      sums[this.includes(position) ? 0 : 1] += Math.max(end - start, 1);
    });
    return sums;
  }

  show(values) {
    this.values = values;
    this.paint();
  }

  paint() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = freshContext(this.canvas, width, height);
    const [panel, bar, accent, faint] = ["--panel", "--bar", "--accent", "--faint"].map(themeColour);
    const step = width / this.windows.length;
    const highest = this.values.reduce((most, value) => Math.max(most, value), 0) || 1;
    context.fillStyle = panel;
    context.fillRect(0, 0, width, height);
    this.windows.forEach(([start, end], position) => {
      const barHeight = this.values[position] / highest * (height - 4);
      context.fillStyle = this.range && this.includes(position) ? accent : bar;
      context.fillRect(position * step, height - barHeight, step > 4 ? step - 1 : step, barHeight);
      if (position > 0 && start - this.windows[position - 1][1] > (end - start) / 2) {
        context.fillStyle = faint;
        for (let y = 0; y < height; y += 6) context.fillRect(position * step - 1, y, 1, 3);
      }
    });
    if (this.range) {
      context.strokeStyle = accent;
      context.strokeRect(this.range[0] * step + 0.5, 0.5, (this.range[1] - this.range[0] + 1) * step - 1, height - 1);
    }
  }
}

