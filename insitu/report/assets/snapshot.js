// Spheres that can be turned, on a plain canvas: WebGL is often missing over a remote desktop.
"use strict";

const SPRITE_PIXELS = 64;
const SHADES = 6; // spheres at the back are darker

function sphereSprite(colour, darkness) {
  const sprite = new OffscreenCanvas(SPRITE_PIXELS, SPRITE_PIXELS), pen = sprite.getContext("2d");
  const r = SPRITE_PIXELS / 2, light = pen.createRadialGradient(0.7 * r, 0.6 * r, 0, r, r, r);
  light.addColorStop(0, "#ffffff99");
  light.addColorStop(0.45, "#ffffff00");
  light.addColorStop(0.7, "#00000010");
  light.addColorStop(1, "#00000070");
  pen.arc(r, r, r - 1, 0, 2 * Math.PI);
  for (const paint of [colour, `rgb(0 0 0 / ${darkness})`, light]) {
    pen.fillStyle = paint;
    pen.fill();
  }
  return sprite;
}

function showSnapshot(block, place) {
  element("h3", place, block.title);
  const canvas = element("canvas", place), pen = canvas.getContext("2d");
  canvas.setAttribute("role", "img");
  canvas.ariaLabel = block.title;
  canvas.width = canvas.height = 440 * Math.min(devicePixelRatio, 2);
  const positions = new Int16Array(bytesOf(block.positions).buffer);
  const codes = new Int16Array(bytesOf(block.codes).buffer);
  const sprites = block.phases.map(([, colour, count]) =>
    Array.from({ length: count && SHADES }, (_, i) => sphereSprite(colour, 0.3 * (1 - i / (SHADES - 1)))));
  const hidden = new Set();
  let turn = 0.5, tilt = 0.35, isDue = false;

  // To pixels across and down, and a depth from -1 at the back to 1.
  function project(x, y, z) {
    const across = Math.cos(turn) * x - Math.sin(turn) * y, away = Math.sin(turn) * x + Math.cos(turn) * y;
    const up = Math.sin(tilt) * away + Math.cos(tilt) * z, half = canvas.width / 2;
    return [half * (1 + across), half * (1 - up), Math.sin(tilt) * z - Math.cos(tilt) * away];
  }

  function draw() {
    isDue = false;
    pen.clearRect(0, 0, canvas.width, canvas.height);
    pen.strokeStyle = "#6b7280";
    pen.beginPath();
    for (const [from, to] of block.edges) {
      pen.moveTo(...project(...from));
      pen.lineTo(...project(...to));
    }
    pen.stroke();
    const seen = [], r = Math.max(1.5, (block.radius * canvas.width) / 2);
    codes.forEach((code, i) => {
      const [x, y, z] = positions.subarray(3 * i, 3 * i + 3);
      if (!hidden.has(code)) seen.push([...project(x / 32767, y / 32767, z / 32767), code]);
    });
    for (const [x, y, depth, code] of seen.sort((a, b) => a[2] - b[2])) {
      const shade = Math.max(0, Math.min(SHADES - 1, Math.floor(((depth + 1) / 2) * SHADES)));
      pen.drawImage(sprites[code][shade], x - r, y - r, 2 * r, 2 * r);
    }
  }

  function rotate(across, down) {
    turn += across / 150;
    tilt += down / 150;
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  canvas.tabIndex = 0;
  canvas.onkeydown = (event) => {
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    rotate(100 * KEY_MOVES[event.key][1], -100 * KEY_MOVES[event.key][2]);
  };
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) rotate(event.movementX, event.movementY);
  };
  block.phases.forEach(([name, colour, count], code) => {
    if (!count) return;
    const button = element("button", place);
    element("i", button).style.background = colour;
    button.append(`${name}: ${count.toLocaleString("en")}`);
    button.ariaPressed = "true";
    button.onclick = () => {
      if (!hidden.delete(code)) hidden.add(code);
      button.ariaPressed = String(!hidden.has(code));
      draw();
    };
  });
  element("p", place, "Drag, or use the arrow keys, to turn it. Click a name to hide it.");
  draw();
}
