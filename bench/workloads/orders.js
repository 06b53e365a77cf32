// Makes up orders from a seed, and sorts, groups, encodes and searches them. ES5, for Duktape.
var state = Number(args[0]), rounds = Number(args[1]), check = 0;

function random(limit) {
    state = (state * 48271) % 2147483647;
    return state % limit;
}

function word() {
    var letters = [];
    for (var left = 3 + random(6); left > 0; left--)
        letters.push(String.fromCharCode(97 + random(26)));
    return letters.join("");
}

function Order(id) {
    this.id = id;
    this.customer = word().slice(0, 2);
    this.note = word() + " " + random(1000) + " " + word();
    this.prices = [random(500), random(500), random(500)];
}

Order.prototype.total = function () {
    return this.prices.reduce(function (sum, price) { return sum + price; }, 0);
};

function distance(a, b) {
    var row = [], i, j;
    for (j = 0; j <= b.length; j++)
        row[j] = j;
    for (i = 1; i <= a.length; i++) {
        var diagonal = row[0]++;
        for (j = 1; j <= b.length; j++) {
            var cost = diagonal + (a.charAt(i - 1) === b.charAt(j - 1) ? 0 : 1);
            diagonal = row[j];
            row[j] = Math.min(cost, row[j] + 1, row[j - 1] + 1);
        }
    }
    return row[b.length];
}

for (var round = 0; round < rounds; round++) {
    var orders = [], totals = {};
    for (var id = 0; id < 500; id++)
        orders.push(new Order(id));
    orders.sort(function (a, b) { return a.total() - b.total() || a.id - b.id; });
    orders.forEach(function (order, index) {
        totals[order.customer] = (totals[order.customer] || 0) + order.total();
        check += order.note.replace(/\d+/g, "#").length;
        if (index % 8 === 1)
            check += distance(order.note, orders[index - 1].note);
    });
    check += JSON.parse(JSON.stringify(orders)).length + Object.keys(totals).length;
}
check;
