# Loops are short, as the interpreter calls on the rest of ART for a method that gets hot.
.class public Lshop/Cart;
.super Ljava/lang/Object;
.source "Cart.kt"

.field static count:I
.field owner:Ljava/lang/String;

.method public static checkOut()V
    .registers 1
    .line 10
    invoke-static {}, Lshop/Cart;->total()V
    .line 12
    invoke-static {}, Lshop/Cart$Item;->pay()V
    .line 7
    return-void
.end method

.method public static total()V
    .registers 2
    .prologue
    .line 20
    const/16 v0, 40
    .local v0, "left":I
    :again
    .line 300
    invoke-static {}, Lshop/Cart$Item;->price()V
    .line 21
    add-int/lit8 v0, v0, -1
    if-nez v0, :again
    .end local v0
    .line 23
    return-void
.end method

.method public describe(ILjava/util/List;)I
    .registers 4
    .param p1, "width"
    .param p2, "items"
    .line 40
    const/4 v0, 1
    .local v0, "all":Ljava/util/List;, "Ljava/util/List<Lshop/Cart;>;"
    .end local v0
    .restart local v0
    .epilogue
    .line 41
    return v0
.end method
